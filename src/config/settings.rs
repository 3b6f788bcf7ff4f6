//! The settings: the compiled-in defaults with the user's file laid over them.

use std::path::Path;

use super::DEFAULTS;
use super::document::{self, Entry, Problem};
use crate::engine::protocol::{Device, Quantize, Sampling};
use crate::error::{Error, Result};
use crate::text_file;

pub const MAX_THREADS: usize = 1024;
const MAX_COUNT: usize = u32::MAX as usize;
const MAX_FILE_BYTES: u64 = 1 << 20;
const VERSION: usize = 1;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Settings {
    pub theme: String,
    pub mouse: bool,
    pub system: String,
    pub device: Device,
    pub gpu_layers: Option<usize>,
    pub vram_budget_bytes: Option<u64>,
    pub threads: Option<usize>,
    pub context: Option<usize>,
    pub quantize: Quantize,
    pub kv_budget_bytes: Option<u64>,
    pub memory_budget_bytes: Option<u64>,
    pub read_ahead: bool,
    pub sampling: Sampling,
    pub max_tokens: Option<usize>,
}

impl Settings {
    pub fn defaults() -> Result<Self> {
        let mut settings = Self::default();
        settings.apply(DEFAULTS).map_err(|problem| Error::new(problem.in_file(Path::new("built-in config"))))?;
        Ok(settings)
    }

    /// The settings, and a warning for each unknown key. No file is no error.
    pub fn load(path: &Path) -> Result<(Self, Vec<String>)> {
        let mut settings = Self::defaults()?;
        if path.symlink_metadata().is_err() {
            return Ok((settings, Vec::new()));
        }
        let text = text_file::read(path, MAX_FILE_BYTES)?;
        let warnings = settings.apply(&text).map_err(|problem| Error::new(problem.in_file(path)))?;
        Ok((settings, warnings.iter().map(|warning| warning.in_file(path)).collect()))
    }

    fn apply(&mut self, text: &str) -> Result<Vec<Problem>, Problem> {
        let entries = document::parse(text)?;
        // First, because a newer file may give other meanings to the keys above it.
        entries.iter().filter(|entry| entry.key == "version").try_for_each(check_version)?;
        let mut known: Vec<&Entry> = Vec::new();
        let mut warnings = Vec::new();
        for entry in &entries {
            if let Some(first) = known.iter().find(|first| first.key == entry.key) {
                return Err(entry.problem(format!("{} is already set on line {}.", entry.key, first.line)));
            }
            if self.set(entry)? {
                known.push(entry);
            } else {
                warnings.push(unknown(entry));
            }
        }
        Ok(warnings)
    }

    /// Whether the entry is a known setting.
    fn set(&mut self, entry: &Entry) -> Result<bool, Problem> {
        match entry.key.as_str() {
            "version" => {}
            "theme" => self.theme = entry.text()?.trim().to_owned(),
            "mouse" => self.mouse = entry.flag()?,
            "system" => self.system = entry.text()?,
            "engine.device" => self.device = entry.parsed()?,
            "engine.gpu_layers" => self.gpu_layers = entry.count_or_auto(0..=MAX_COUNT)?,
            "engine.vram_budget_mb" => self.vram_budget_bytes = bytes_or_auto(entry)?,
            "engine.threads" => self.threads = entry.count_or_auto(1..=MAX_THREADS)?,
            "engine.context" => self.context = entry.count_or_auto(1..=MAX_COUNT)?,
            "engine.quantize" => self.quantize = entry.choice()?,
            "engine.kv_budget_mb" => self.kv_budget_bytes = bytes_or_auto(entry)?,
            "engine.memory_budget_mb" => self.memory_budget_bytes = bytes_or_auto(entry)?,
            "engine.read_ahead" => self.read_ahead = entry.flag()?,
            "sampling.temperature" => self.sampling.temperature = Some(entry.number()?),
            "sampling.top_k" => self.sampling.top_k = Some(entry.count()?),
            "sampling.top_p" => self.sampling.top_p = Some(entry.number()?),
            "sampling.min_p" => self.sampling.min_p = Some(entry.number()?),
            "sampling.repeat_penalty" => self.sampling.repeat_penalty = Some(entry.number()?),
            "sampling.max_tokens" => self.max_tokens = entry.count_or_auto(0..=MAX_COUNT)?,
            _ => return Ok(false),
        }
        self.sampling.problem().map_or(Ok(true), |cause| Err(entry.problem(cause)))
    }
}

fn check_version(entry: &Entry) -> Result<(), Problem> {
    match entry.count()? {
        VERSION => Ok(()),
        0 => Err(entry.problem(format!("version must be {VERSION}, not 0."))),
        newer => Err(entry.problem(format!(
            "version {newer} was written for a newer sconce; this one reads version {VERSION}. Update sconce."
        ))),
    }
}

fn unknown(entry: &Entry) -> Problem {
    let name = entry.key.rsplit('.').next();
    let defaults = document::parse(DEFAULTS).unwrap_or_default();
    let namesake = defaults.iter().find(|known| known.key.rsplit('.').next() == name);
    let hint = match namesake.map(|known| known.key.split_once('.')) {
        Some(Some((section, _))) => format!(" It belongs under [{section}]."),
        Some(None) => " It belongs above the first section.".to_owned(),
        None => String::new(),
    };
    entry.problem(format!("unknown setting {} is ignored.{hint}", entry.key))
}

fn bytes_or_auto(mib: &Entry) -> Result<Option<u64>, Problem> {
    Ok(mib.count_or_auto(1..=MAX_COUNT)?.map(|mib| (mib as u64) << 20))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_built_in_file_supplies_the_defaults_and_has_no_unknown_key() {
        let mut settings = Settings::default();
        assert!(settings.apply(DEFAULTS).is_ok_and(|warnings| warnings.is_empty()));
        let Sampling { temperature, top_k, top_p, min_p, repeat_penalty } = settings.sampling;
        assert_eq!([temperature, top_p, min_p, repeat_penalty], [0.7, 0.95, 0.05, 1.0].map(Some));
        assert_eq!((top_k, settings.mouse, settings.threads, settings.max_tokens), (Some(40), true, None, None));
    }

    #[test]
    fn no_break_spaces_are_spaces_except_in_quotes() {
        let mut settings = Settings::default();
        assert!(settings.apply("\u{a0}system\u{a0}=\u{a0}'a\u{a0}b'\u{a0}\nmouse =\u{a0}True").is_ok());
        assert_eq!((settings.system.as_str(), settings.mouse), ("a\u{a0}b", true));
    }

    #[test]
    fn a_gpu_is_chosen_by_its_number_with_or_without_quotes() {
        let mut settings = Settings::default();
        assert!(settings.apply("[engine]\ndevice = CUDA:1\ngpu_layers = 0\nvram_budget_mb = 512").is_ok());
        let Settings { device, gpu_layers, vram_budget_bytes, .. } = settings;
        assert_eq!((device, gpu_layers, vram_budget_bytes), (Device::Cuda(Some(1)), Some(0), Some(512 << 20)));
    }

    #[test]
    fn other_spellings_of_keys_and_values_mean_the_same() {
        let plain = "mouse = false\n[engine]\ndevice = 'candle-cpu'\nthreads = 3\nkv_budget_mb = 1024\nquantize = 'q4'";
        let typed = "Mouse = False # no\r\n[ENGINE]\r\ndevice = Candle_CPU\r\nthreads = '3'\r\nKV-budget-MB = 1_024.0\r\n\
                     context = AUTO\r\nquantize = Q4";
        let [plain, typed] = [plain, typed].map(|text| {
            let mut settings = Settings::defaults().unwrap();
            assert!(settings.apply(text).is_ok_and(|warnings| warnings.is_empty()), "{text}");
            settings
        });
        assert_eq!(plain, typed);
        assert_eq!((typed.mouse, typed.device, typed.kv_budget_bytes), (false, Device::CandleCpu, Some(1 << 30)));
    }
}

//! Lays the command line over the config.

use std::path::{Path, PathBuf};

use super::failure::{Failure, Outcome};
use super::options::{Loading, Options};
use super::{output, serving};
use crate::config::{Folders, Loaded, ModelLoading, PerModel, Settings, Tuning, expand_home};
use crate::engine::protocol::{
    Attending, Conversation, Detail, Device, LoadOptions, Message, Picture, Prompt, Request, Role, Rules, Sampling,
    Speculate,
};
use crate::error::{Error, Result};
use crate::library::{self, Choice};

pub struct Setup {
    pub folders: Folders,
    pub settings: Settings,
    pub options: Options,
    /// The name of the one that `--server` gives.
    pub server: Option<String>,
}

impl Setup {
    /// For a subcommand, where a broken config is an error: a script should not run on settings it did not choose.
    pub fn load(options: Options) -> Outcome<Self> {
        let folders = Folders::from_environment()?;
        let Loaded { settings, mistakes, warnings } = Settings::load(&folders.config_file)?;
        warnings.iter().for_each(|warning| output::note(warning));
        if !mistakes.is_empty() {
            return Err(Error::new(mistakes.join("\n")).into());
        }
        let setup = Self::new(folders, settings, options)?;
        setup.given_tuning()?;
        Ok(setup)
    }

    /// Comes before any thread is started.
    pub fn new(folders: Folders, settings: Settings, mut options: Options) -> Outcome<Self> {
        let mut folders = folders.with(&settings);
        let server = serving::add(&options.serving, &mut folders.servers)?;
        options.loading.model = serving::model(server.as_deref(), options.loading.model.as_deref());
        let setup = Self { folders, settings, options, server };
        let LoadOptions { device, threads, .. } = setup.load_options(PathBuf::new());
        let threads = threads.unwrap_or_else(crate::os::cores);
        // Between an encoder's small operations, a second pool would only spin.
        crate::os::set_candle_threads([threads, if device == Device::CandleCpu { threads } else { 1 }]);
        Ok(setup)
    }

    /// An empty path gives the options that no model's section has changed.
    pub fn load_options(&self, path: PathBuf) -> LoadOptions {
        let base = load_options(&self.options.loading, &self.settings, self.folders.cache.clone());
        self.per_model().load_options(&base, &path)
    }

    /// The config's sections for models, less the loading settings that the command line has given.
    pub fn per_model(&self) -> PerModel {
        let (mut models, given) = (self.settings.models.clone(), &self.options.loading);
        for own in models.loading_mut() {
            *own = ModelLoading {
                context: own.context.filter(|_| given.context.is_none()),
                gpu_layers: own.gpu_layers.filter(|_| given.gpu_layers.is_none()),
                quantize: own.quantize.filter(|_| given.quantize.is_none()),
                kv: own.kv.filter(|_| given.kv.is_none()),
                attention: own.attention.filter(|_| given.attention.is_none()),
                template: own.template.take().filter(|_| given.template.is_none()),
            };
        }
        models
    }

    pub fn encoder(&self) -> &str {
        self.options.routing.encoder.as_ref().unwrap_or(&self.settings.encoder)
    }

    pub fn detail(&self) -> Detail {
        self.options.pictures.detail.unwrap_or(self.settings.detail)
    }

    /// Adds the pictures in `files` to the user's last message.
    pub fn illustrated(&self, mut prompt: Prompt, files: &[PathBuf]) -> Result<Prompt> {
        let Prompt::Chat(chat) = &mut prompt else {
            let clash = || Error::new("A picture needs the chat template, which raw turns off.");
            return if files.is_empty() { Ok(prompt) } else { Err(clash()) };
        };
        chat.detail = self.detail();
        match chat.messages.iter_mut().rfind(|message| message.role == Role::User) {
            Some(last) => last.pictures.extend(pictures(files)?),
            None if files.is_empty() => {}
            None => return Err(Error::new("A picture needs a message of the user's to go with.")),
        }
        Ok(prompt)
    }

    pub fn rules(&self) -> Rules {
        Rules { blend: self.options.routing.blend.unwrap_or(self.settings.rules.blend), ..self.settings.rules }
    }

    /// The command line over its preset.
    pub fn given_tuning(&self) -> Outcome<Tuning> {
        let given = &self.options.answering;
        let Some(name) = &given.preset else { return Ok(given.tuning()) };
        Ok(given.tuning().or(self.settings.preset(name).map_err(Failure::usage)?))
    }

    /// `given` over the specialists' system prompt, the model's section and the rest of the config. The config's
    /// sampling is left out, since the model's own files come before it.
    pub fn tuning(&self, given: &Tuning, specialists: &[Choice], model: &Path) -> Tuning {
        let theirs = Tuning { system: library::system_prompt(specialists).map(str::to_owned), ..Tuning::default() };
        let general = Tuning { sampling: Sampling::default(), ..self.settings.tuning() };
        given.or(&theirs).or(&self.settings.models.tuning(model)).or(&general)
    }

    pub fn request(&self, tuning: &Tuning, prompt: Prompt, speculate: Speculate) -> Request {
        Request {
            prompt,
            sampling: tuning.sampling,
            fallback: self.settings.sampling,
            max_tokens: tuning.max_tokens,
            seed: tuning.seed,
            stop: self.options.answering.stop.texts.clone(),
            runners_up: 0,
            speculate,
        }
    }
}

/// Sets the switch for reasoning, and puts the system prompt in front of messages that have none.
/// An empty system prompt is none, which is how one source turns off those after it.
pub fn tuned(mut prompt: Prompt, tuning: &Tuning) -> Prompt {
    if let Prompt::Chat(conversation) = &mut prompt {
        (conversation.thinking, conversation.memory.answer_tokens) = (tuning.thinking, tuning.max_tokens);
        if conversation.messages.iter().all(|message| message.role != Role::System)
            && let Some(content) = tuning.system.clone().filter(|text| !text.is_empty())
        {
            conversation.messages.insert(0, Message::new(Role::System, content));
            conversation.memory.pinned.iter_mut().for_each(|index| *index += 1);
        }
    }
    prompt
}

pub fn pictures(files: &[PathBuf]) -> Result<Vec<Picture>> {
    let read: Result<Vec<_>> = files.iter().map(|file| crate::picture_file::read(&expand_home(file))).collect();
    Ok(read?.concat())
}

/// With no path.
pub fn load_options(given: &Loading, settings: &Settings, cache_dir: PathBuf) -> LoadOptions {
    LoadOptions {
        path: PathBuf::new(),
        device: given.device.unwrap_or(settings.device),
        gpu_layers: given.gpu_layers.or(settings.gpu_layers),
        vram_budget_bytes: settings.vram_budget_bytes,
        threads: given.threads.or(settings.threads),
        context: given.context.or(settings.context),
        quantize: given.quantize.unwrap_or(settings.quantize),
        kv: given.kv.unwrap_or(settings.kv),
        attending: Attending {
            method: given.attention.unwrap_or(settings.attending.method),
            budget: given.attention_budget.unwrap_or(settings.attending.budget),
            is_audited: false,
        },
        kv_budget_bytes: settings.kv_budget_bytes,
        memory_budget_bytes: settings.memory_budget_bytes,
        template: given.template.as_deref().map(expand_home),
        needs_template: false,
        cache_dir,
    }
}

pub fn prompt(text: String, raw: bool) -> Result<Prompt, &'static str> {
    if text.is_empty() || (!raw && text.trim().is_empty()) {
        return Err("The prompt is empty.");
    }
    Ok(if raw { Prompt::Raw(text) } else { Prompt::Chat(vec![Message::new(Role::User, text)].into()) })
}

pub fn conversation(chat: Conversation) -> Result<Prompt, &'static str> {
    if chat.messages.is_empty() { Err("The list of messages is empty.") } else { Ok(Prompt::Chat(chat)) }
}

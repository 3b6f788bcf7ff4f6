//! What a folder's sentence-transformers files say to do before and after the model.

use std::path::{Component, Path};

use serde_json::Value;

use crate::engine::format::{Checkpoint, Folder, Source};
use crate::engine::vectors::{dot, normalise};
use crate::error::{InFile, Result, bail};

#[derive(Clone, Copy)]
enum Pooling {
    First,
    Max,
    Mean,
    /// The sum, over the root of the number of tokens.
    RootMean,
    /// Each token counts as much as its place.
    WeightedMean,
    Last,
}

/// Each with its key in older files and its name in newer ones, in the order in which older files join them.
const POOLINGS: [(Pooling, &str, &str); 6] = [
    (Pooling::First, "pooling_mode_cls_token", "cls"),
    (Pooling::Max, "pooling_mode_max_tokens", "max"),
    (Pooling::Mean, "pooling_mode_mean_tokens", "mean"),
    (Pooling::RootMean, "pooling_mode_mean_sqrt_len_tokens", "mean_sqrt_len_tokens"),
    (Pooling::WeightedMean, "pooling_mode_weightedmean_tokens", "weightedmean"),
    (Pooling::Last, "pooling_mode_lasttoken", "lasttoken"),
];

enum Step {
    Dense { weights: Vec<f32>, cols: usize, bias: Vec<f32>, has_tanh: bool },
    Normalise,
}

/// The default is that of a folder with none of those files: the mean of all tokens.
#[derive(Default)]
pub struct Recipe {
    pub most_tokens: Option<usize>,
    /// Goes before every text.
    pub prompt: String,
    pub skips_the_prompt: bool,
    lowers_case: bool,
    poolings: Vec<Pooling>,
    steps: Vec<Step>,
}

impl Recipe {
    pub fn read(folder: &Folder) -> Result<Self> {
        let (settings, general) =
            (folder.json("sentence_bert_config.json")?, folder.json("config_sentence_transformers.json")?);
        let prompt = general["default_prompt_name"].as_str().and_then(|name| general["prompts"][name].as_str());
        let mut recipe = Self {
            most_tokens: settings["max_seq_length"].as_u64().filter(|&most| most > 0).map(|most| most as usize),
            prompt: prompt.unwrap_or_default().into(),
            lowers_case: settings["do_lower_case"] == true,
            ..Self::default()
        };
        let list = folder.path.join("modules.json");
        for module in folder.json("modules.json")?.as_array().into_iter().flatten() {
            let [kind, place] = ["type", "path"].map(|key| module[key].as_str().unwrap_or_default());
            if !Path::new(place).components().all(|part| matches!(part, Component::Normal(_))) {
                return Err(format!("lists {place}, which lies outside the folder.")).in_file(&list);
            }
            let own = || Folder::open(&folder.path.join(place));
            match kind.rsplit('.').next().unwrap_or(kind) {
                "Transformer" => {}
                "Pooling" => own().and_then(|own| recipe.read_pooling(&own.config).in_file(&own.path))?,
                "Dense" => recipe.steps.push(dense(own()?)?),
                "Normalize" => recipe.steps.push(Step::Normalise),
                _ => return Err(format!("has the module {kind}, which sconce cannot run.")).in_file(&list),
            }
        }
        Ok(recipe)
    }

    fn read_pooling(&mut self, config: &Value) -> Result<()> {
        self.skips_the_prompt = config["include_prompt"] == false;
        let named = match &config["pooling_mode"] {
            Value::Array(names) => names.as_slice(),
            Value::Null => &[],
            name => std::slice::from_ref(name),
        };
        for name in named {
            let Some(&(pooling, ..)) = POOLINGS.iter().find(|(.., known)| name == known) else {
                bail!("has the pooling {name}, which sconce does not know.");
            };
            self.poolings.push(pooling);
        }
        if named.is_empty() {
            self.poolings = POOLINGS.iter().filter(|(_, key, _)| config[key] == true).map(|one| one.0).collect();
        }
        Ok(())
    }

    pub fn prepare(&self, text: &str) -> String {
        let text = format!("{}{text}", self.prompt);
        if self.lowers_case { text.trim().to_lowercase() } else { text.trim().into() }
    }

    /// A unit vector from `states` (`[tokens, width]`), of which the first `skipped` are the prompt's.
    pub fn pool(&self, states: &[f32], width: usize, skipped: usize) -> Result<Vec<f32>> {
        let Some(last) = states.len().checked_div(width).and_then(|tokens| tokens.checked_sub(1)) else {
            bail!("The text has no tokens to embed.");
        };
        let rows = || (1..).zip(states.chunks_exact(width)).skip(skipped.min(last));
        let sum = |weight: fn(usize) -> f32, divisor: fn(f32) -> f32| {
            let (mut sum, mut total) = (vec![0.0; width], 0.0);
            for (place, row) in rows() {
                total += weight(place);
                sum.iter_mut().zip(row).for_each(|(sum, x)| *sum += weight(place) * x);
            }
            sum.into_iter().map(|sum| sum / divisor(total)).collect()
        };
        let pool = |pooling: &Pooling| -> Vec<f32> {
            match pooling {
                Pooling::First => states[skipped.min(last) * width..][..width].to_vec(),
                Pooling::Last => states[last * width..].to_vec(),
                Pooling::Max => {
                    (0..width).map(|col| rows().map(|(_, row)| row[col]).fold(f32::MIN, f32::max)).collect()
                }
                Pooling::Mean => sum(|_| 1.0, |total| total),
                Pooling::RootMean => sum(|_| 1.0, f32::sqrt),
                Pooling::WeightedMean => sum(|place| place as f32, |total| total),
            }
        };
        let poolings = if self.poolings.is_empty() { &[Pooling::Mean][..] } else { &self.poolings };
        let mut vector: Vec<_> = poolings.iter().flat_map(pool).collect();
        for step in &self.steps {
            match step {
                Step::Normalise => normalise(&mut vector),
                Step::Dense { cols, .. } if *cols != vector.len() => {
                    bail!("The encoder's Dense module takes {cols} values, and is given {}.", vector.len())
                }
                Step::Dense { weights, cols, bias, has_tanh } => {
                    let biases = bias.iter().copied().chain(std::iter::repeat(0.0));
                    let sums = weights.chunks_exact(*cols).zip(biases).map(|(row, bias)| dot(row, &vector) + bias);
                    vector = sums.map(|sum| if *has_tanh { sum.tanh() } else { sum }).collect();
                }
            }
        }
        normalise(&mut vector);
        if !vector.iter().all(|x| x.is_finite()) {
            bail!("The embedding holds NaN, so the model's weights are damaged. Download it again.");
        }
        Ok(vector)
    }
}

fn dense(folder: Folder) -> Result<Step> {
    let path = folder.path.clone();
    let has_tanh = match folder.config["activation_function"].as_str().and_then(|name| name.rsplit('.').next()) {
        None | Some("Tanh") => true,
        Some("Identity") => false,
        Some(other) => return Err(format!("has the activation {other}, which sconce cannot run.")).in_file(&path),
    };
    let tensors = Checkpoint::of(&path, Source::Folder(folder), |_| Ok(()))?.0.tensors;
    let weights = tensors.get("linear.weight").ok_or("has no tensor linear.weight.").in_file(&path)?;
    let bias = tensors.get("linear.bias").map(|bias| bias.to_f32()).unwrap_or_default();
    Ok(Step::Dense { weights: weights.to_f32(), cols: weights.cols, bias, has_tanh })
}

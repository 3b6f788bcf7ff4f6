//! The quantised fixtures have one layer. A second that adds nothing lets them be split, with the same right answers.

use std::fs::File;
use std::path::Path;

use candle_core::Device::Cpu;
use candle_core::quantized::QTensor;
use candle_core::quantized::gguf_file::{self, Content, Value};

/// Writes the model `from` with its own layer as number `real`, which is 0 or 1.
pub fn write(from: &Path, real: usize, to: &Path) {
    let mut file = File::open(from).unwrap();
    let mut content = Content::read(&mut file).unwrap();
    content.metadata.insert("llama.block_count".into(), Value::U32(2));
    let mut tensors = Vec::new();
    for name in content.tensor_infos.keys() {
        let mut read = || content.tensor(&mut file, name, &Cpu).unwrap();
        let Some(part) = name.strip_prefix("blk.0.") else {
            tensors.push((name.clone(), read()));
            continue;
        };
        let mut inert = read();
        if ["attn_output.weight", "ffn_down.weight"].contains(&part) {
            inert = QTensor::quantize(&inert.dequantize(&Cpu).unwrap().zeros_like().unwrap(), inert.dtype()).unwrap();
        }
        tensors.extend([(format!("blk.{real}.{part}"), read()), (format!("blk.{}.{part}", 1 - real), inert)]);
    }
    let metadata: Vec<_> = content.metadata.iter().map(|(key, value)| (key.as_str(), value)).collect();
    let tensors: Vec<_> = tensors.iter().map(|(name, tensor)| (name.as_str(), tensor)).collect();
    gguf_file::write(&mut File::create(to).unwrap(), &metadata, &tensors).unwrap();
}

//! What people really have in a models folder, and what they are told about it.

use std::fs;
use std::path::{Path, PathBuf};

use proptest::prelude::*;
use safetensors::Dtype;
use safetensors::tensor::TensorView;
use serde_json::json;
use tempfile::{TempDir, tempdir};

use crate::engine::format::gguf;
use crate::engine::generate::Answering;
use crate::engine::job::Job;
use crate::engine::load::load;
use crate::engine::protocol::*;
use crate::engine::testing::{Driver, fixture, options, request};
use crate::testing::seeded;

/// A fixture folder that a test may change, under a name with spaces and accents.
pub fn copy_of(model: &str) -> (TempDir, PathBuf) {
    let home = tempdir().unwrap();
    let folder = home.path().join("mon modèle");
    fs::create_dir(&folder).unwrap();
    for file in fs::read_dir(fixture(model)).unwrap().flatten() {
        fs::write(folder.join(file.file_name()), fs::read(file.path()).unwrap()).unwrap();
    }
    (home, folder)
}

#[track_caller]
fn assert_refused(path: &Path, cause: &str) {
    let error = Driver::new().failure(Command::Load(LoadOptions { path: path.to_owned(), ..options("") }));
    assert!(error.contains(cause) && error.contains(path.to_str().unwrap()), "{error}");
}

/// As a new file: a load that failed may have left its tokenizer's thread reading the old one.
pub fn replace_file(path: &Path, bytes: &[u8]) {
    let _ = fs::remove_file(path);
    fs::write(path, bytes).unwrap();
}

pub fn replaced(bytes: &[u8], from: &[u8], to: &[u8]) -> Vec<u8> {
    let at = bytes.windows(from.len()).position(|window| window == from).unwrap();
    [&bytes[..at], to, &bytes[at + from.len()..]].concat()
}

#[test]
fn a_file_that_is_no_usable_gguf_is_named_for_what_it_is() {
    let (home, model) = (tempdir().unwrap(), fs::read(fixture("models/llama.gguf")).unwrap());
    let embedding = |kind: u8| {
        [&b"token_embd.weight\x02\0\0\0"[..], &64_u64.to_le_bytes(), &512_u64.to_le_bytes(), &[kind]].concat()
    };
    for (bytes, cause) in [
        (Vec::new(), "is empty"),
        (model[..model.len() - 100].to_vec(), "is cut off"),
        (model[..1000].to_vec(), "is cut off"),
        ([&model[..200_000], &vec![0; model.len() - 200_000]].concat(), "only partly downloaded"),
        (b"version https://git-lfs.github.com/spec/v1\n".to_vec(), "Git LFS pointer"),
        (b"\n<!DOCTYPE html><title>404</title>".to_vec(), "is a web page"),
        (b"just some notes".to_vec(), "is not a GGUF file"),
        (b"GGUF\x01\0\0\0".to_vec(), "GGUF version 1"),
        (b"GGUF\x04\0\0\0".to_vec(), "GGUF version 4"),
        (b"GGUF\0\0\0\x03".to_vec(), "big-endian"),
        (b"tjgg\x03\0\0\0".to_vec(), "the GGML format"),
        (vec![0; 5000], "only partly downloaded"),
        (b"Entry not found".to_vec(), "a server's error message"),
        (fs::read(fixture("models/llama/model.safetensors")).unwrap(), "is a safetensors file"),
        (fs::read(fixture("pytorch/views.bin")).unwrap(), "is a PyTorch or zip file"),
        (gguf::header(&[("general.type", "imatrix")], &[]), "is an importance matrix"),
        (replaced(&model, &embedding(1), &embedding(35)), "type TQ2_0"),
        (replaced(&model, &embedding(1), &embedding(39)), "type MXFP4"),
        (replaced(&model, &embedding(1), &embedding(200)), "type number 200"),
        ([&model[..8], &[0xff; 8], &model[16..]].concat(), "tensors, and the limit is"),
        (gguf::header(&[("general.architecture", "clip")], &[]), "mmproj"),
        (gguf::header(&[("general.type", "adapter")], &[]), "is a LoRA adapter"),
        (gguf::header(&[("general.architecture", "mamba")], &[]), "is a mamba model"),
        (replaced(&model, &embedding(1), &embedding(19)), "type IQ1_S"),
        (replaced(&model, b"blk.1.ffn_up", b"blk.1.ffn_op"), "blk.1.ffn_up.weight is missing"),
        (replaced(&model, b"llama-bpe", b"other-bpe"), "the rule other-bpe"),
    ] {
        let path = home.path().join("a modèl.gguf");
        replace_file(&path, &bytes);
        assert_refused(&path, cause);
    }
    for name in ["big.gguf.part2of2", "big.gguf-split-a"] {
        replace_file(&home.path().join(name), &model[..1000]);
        assert_refused(&home.path().join(name), "is a piece of a GGUF file");
    }
    assert_refused(home.path(), "is a folder of GGUF files");
    assert_refused(&home.path().join("absent.gguf"), "does not exist");
    #[cfg(unix)]
    {
        std::os::unix::fs::symlink("gone.gguf", home.path().join("link.gguf")).unwrap();
        assert_refused(&home.path().join("link.gguf"), "is a link to gone.gguf");
    }
}

#[test]
fn a_broken_folder_names_the_file_and_the_cause() {
    let shard = "model-00002-of-00003.safetensors";
    let (config, weights) =
        ["config.json", shard].map(|name| fs::read(fixture("models/llama-sharded").join(name)).unwrap()).into();
    let setting = |from: &str, to: &str| Some(replaced(&config, from.as_bytes(), to.as_bytes()));
    for (file, contents, cause) in [
        (shard, None, "model-00002-of-00003.safetensors, which is missing"),
        (shard, Some(weights[..50_000].to_vec()), "00003.safetensors: is cut off"),
        (shard, Some(b"version https://git-lfs.github.com/spec/v1".to_vec()), "Git LFS pointer"),
        ("tokenizer.json", None, "has no tokenizer.json"),
        ("tokenizer.json", Some(b"{\"model\":".to_vec()), "tokenizer.json: is damaged"),
        ("config.json", None, "has no config.json"),
        ("config.json", Some(config[..99].to_vec()), "config.json: is not valid JSON"),
        ("config.json", setting("\"llama\"", "\"gpt2\""), "is a gpt2 model"),
        ("config.json", setting("\"llama3\"", "\"dynamic\""), "dynamic rope scaling"),
        ("config.json", setting("160", "192"), "is 160 by 64, but its settings call for 192 by 64"),
        ("config.json", setting("\"num_key_value_heads\": 2", "\"num_key_value_heads\": 0"), "number of KV heads is 0"),
        (
            "config.json",
            setting("\"use_cache\": true", "\"quantization_config\": {\"quant_method\": \"awq\"}"),
            "with AWQ",
        ),
    ] {
        let (_home, folder) = copy_of("models/llama-sharded");
        contents
            .map_or_else(|| fs::remove_file(folder.join(file)), |bytes| fs::write(folder.join(file), bytes))
            .unwrap();
        assert_refused(&folder, cause);
    }
}

#[cfg(unix)]
#[test]
fn a_dangling_link_in_a_folder_is_named() {
    for name in ["config.json", "model.safetensors", "tokenizer.json"] {
        let (_home, folder) = copy_of("models/llama");
        fs::remove_file(folder.join(name)).unwrap();
        std::os::unix::fs::symlink("../blobs/gone", folder.join(name)).unwrap();
        assert_refused(&folder, &format!("{name}: is a link to ../blobs/gone"));
    }
}

#[test]
fn a_quantised_folder_is_refused_by_the_name_of_its_scheme() {
    let (_home, folder) = copy_of("models/llama");
    for (name, dtype, scheme) in [
        ("up.qweight", Dtype::I32, "GPTQ or AWQ"),
        ("up.weight", Dtype::U32, "MLX"),
        ("up.weight", Dtype::F8_E4M3, "FP8"),
        ("up.weight", Dtype::U8, "bitsandbytes"),
        ("up_blocks", Dtype::U8, "MXFP4"),
    ] {
        let tensor = TensorView::new(dtype, vec![32 / dtype.bitsize()], &[1; 4]).unwrap();
        replace_file(&folder.join("model.safetensors"), &safetensors::serialize([(name, tensor)], None).unwrap());
        assert_refused(&folder, &format!("is quantised with {scheme}"));
    }
    for (config, scheme) in [
        (json!({"quantization_config": {"quant_method": "gptq"}}), "GPTQ"),
        (json!({"quantization_config": {"quant_method": "bitsandbytes"}}), "bitsandbytes"),
        (json!({"quantization_config": {"load_in_8bit": true}}), "bitsandbytes"),
        (json!({"text_config": {"quantization_config": {"quant_method": "fp8"}}}), "FP8"),
        (json!({"quantization": {"bits": 4}, "quantization_config": {"bits": 4}}), "MLX"),
    ] {
        replace_file(&folder.join("config.json"), config.to_string().as_bytes());
        assert_refused(&folder, &format!("is quantised with {scheme},"));
    }
}

#[test]
fn a_folder_saved_on_windows_gives_the_same_answer() {
    let (_home, folder) = copy_of("models/llama-new");
    for name in
        ["config.json", "generation_config.json", "tokenizer.json", "tokenizer_config.json", "chat_template.jinja"]
    {
        let text = fs::read_to_string(folder.join(name)).unwrap();
        fs::write(folder.join(name), format!("\u{feff}{}\r\n", text.trim_end().replace('\n', "\r\n"))).unwrap();
    }
    let chat = Request { prompt: Prompt::Chat(vec![Message::new(Role::User, "Hello".into())].into()), ..request("") };
    let answer = |path| Driver::loaded(LoadOptions { path, ..options("") }).answer(chat.clone()).1;
    assert_eq!(answer(folder), answer(fixture("models/llama-new")));
}

#[test]
fn f32_and_f16_folders_give_the_answer_of_the_bf16_one() {
    let tokens = |path| Driver::loaded(LoadOptions { path, ..options("") }).answer(request("The keeper")).1;
    let expected = tokens(fixture("models/llama"));
    for dtype in [candle_core::DType::F32, candle_core::DType::F16] {
        let (_home, folder) = copy_of("models/llama");
        let mut weights =
            candle_core::safetensors::load(folder.join("model.safetensors"), &candle_core::Device::Cpu).unwrap();
        weights.values_mut().for_each(|tensor| *tensor = tensor.to_dtype(dtype).unwrap());
        candle_core::safetensors::save(&weights, folder.join("model.safetensors")).unwrap();
        let found = tokens(folder);
        assert!(
            found.len() == expected.len()
                && found.iter().zip(&expected).all(|(a, b)| a.0 == b.0 && (a.1 - b.1).abs() < 0.02)
        );
    }
}

#[test]
fn a_loaded_model_outlives_its_file() {
    let (_home, folder) = copy_of("models/llama");
    let driver = Driver::loaded(LoadOptions { path: folder.clone(), ..options("") });
    fs::write(folder.join("model.safetensors"), "").unwrap();
    assert_eq!(driver.answer(request("The")).1, Driver::loaded(options("models/llama")).answer(request("The")).1);
}

#[test]
fn a_damaged_header_never_panics() {
    let (home, model) = (tempdir().unwrap(), fs::read(fixture("models/llama.gguf")).unwrap());
    let place = prop_oneof![0..900_usize, 900..14_000_usize];
    proptest!(seeded(300), |(damage in prop::collection::vec((place, any::<u8>()), 1..4))| {
        let (mut bytes, path) = (model.clone(), home.path().join("damaged.gguf"));
        damage.into_iter().for_each(|(at, byte)| bytes[at] = byte);
        replace_file(&path, &bytes);
        let (job, request) = (Job::unwatched(), request("The"));
        let answer = load(&LoadOptions { path, ..options("") }, None, &job, |_| ())
            .and_then(|mut model| Answering::new(&request, &model.text.clone(), &job)?.go_on(&mut model, None));
        prop_assert!(!answer.is_err_and(|error| error.to_string().contains("hit a bug")));
    });
}

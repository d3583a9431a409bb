use std::fs;
use std::path::{Path, PathBuf};

use rufous_checkpoint::{Checkpoint, SpecialToken, TokenizerSource};
use serde_json::{Map, Value, json};
use tempfile::TempDir;

use crate::{LFS_POINTER, assert_refused, fixture};

const SECOND_SHARD: &str = "model-00002-of-00002.safetensors";

/// A copy of a fixture that a test may change.
struct Folder(TempDir);

impl Folder {
    fn copy(name: &str) -> Self {
        let folder = Self(TempDir::new().unwrap());
        for entry in fs::read_dir(fixture(name)).unwrap().map(Result::unwrap) {
            fs::write(folder.path().join(entry.file_name()), fs::read(entry.path()).unwrap()).unwrap();
        }
        folder
    }

    fn path(&self) -> &Path {
        self.0.path()
    }

    fn file(&self, name: &str) -> PathBuf {
        self.path().join(name)
    }

    fn edit(&self, name: &str, changes: Value) -> &Self {
        let mut settings: Map<_, _> = serde_json::from_slice(&fs::read(self.file(name)).unwrap()).unwrap();
        settings.extend(changes.as_object().unwrap().clone());
        fs::write(self.file(name), Value::Object(settings).to_string()).unwrap();
        self
    }

    fn open(&self) -> Checkpoint {
        Checkpoint::open(self.path()).unwrap()
    }
}

#[test]
fn a_shard_stands_for_its_folder_and_unlisted_files_are_ignored() {
    let folder = Folder::copy("llama");
    fs::write(folder.file("consolidated.safetensors"), "not read").unwrap();
    let (whole, by_shard) = (folder.open(), Checkpoint::open(&folder.file(SECOND_SHARD)).unwrap());
    assert_eq!((whole.files.len(), &whole.files, &whole.tensors), (2, &by_shard.files, &by_shard.tensors));
}

#[test]
fn a_damaged_or_missing_shard_is_named() {
    let folder = Folder::copy("llama");
    let bytes = fs::read(folder.file(SECOND_SHARD)).unwrap();
    for (damaged, expected) in [
        (&bytes[..bytes.len() - 1], "truncated"),
        (&bytes[..100], "truncated"),
        (&bytes[..3], "truncated"),
        (LFS_POINTER.as_bytes(), "Git LFS pointer"),
        (b"<!doctype html>", "not a safetensors file"),
        (&[0; 64], "damaged safetensors header"),
    ] {
        fs::write(folder.file(SECOND_SHARD), damaged).unwrap();
        assert_refused(folder.path(), &[SECOND_SHARD, expected]);
    }
    fs::remove_file(folder.file(SECOND_SHARD)).unwrap();
    assert_refused(folder.path(), &[SECOND_SHARD, "shard 2 of 2 is missing"]);

    folder.edit("model.safetensors.index.json", json!({ "weight_map": { "x": "../other.safetensors" } }));
    assert_refused(folder.path(), &["outside the model's folder"]);
    for name in ["model.safetensors.index.json", "config.json"] {
        fs::remove_file(folder.file(name)).unwrap();
        assert_refused(folder.path(), &[&format!("{name} is missing")]);
    }
}

#[test]
fn tensors_must_have_a_matching_size() {
    let folder = Folder::copy("granitemoe");
    for (dtype, end, expected) in [("F8_E5M2", 40, "truncated"), ("F32", 8, "x has an impossible size")] {
        let header = json!({ "x": { "dtype": dtype, "shape": [4], "data_offsets": [0, end] } }).to_string();
        let bytes = [&(header.len() as u64).to_le_bytes(), header.as_bytes(), &[0; 16]].concat();
        fs::write(folder.file("model.safetensors"), bytes).unwrap();
        assert_refused(folder.path(), &[expected]);
    }
}

#[test]
fn byte_order_marks_are_skipped_in_every_file() {
    let folder = Folder::copy("llama");
    fs::write(folder.file("chat_template.jinja"), "hi").unwrap();
    for path in fs::read_dir(folder.path()).unwrap().map(|entry| entry.unwrap().path()) {
        if path.extension().unwrap() != "safetensors" {
            fs::write(&path, format!("\u{feff}{}", fs::read_to_string(&path).unwrap())).unwrap();
        }
    }
    assert_eq!(folder.open().text.chat_template.as_deref(), Some("hi"));
}

#[test]
fn a_text_config_has_the_last_word_on_the_text_model() {
    let changes = json!({ "text_config": { "model_type": "inner", "hidden_size": 7, "a": { "b": { "c": 1 } } } });
    let config = Folder::copy("llama").edit("config.json", changes).open().config;
    let settings =
        ["hidden_size", "num_hidden_layers", "a.b.c"].map(|key| config.settings.require::<u32>(key).unwrap());
    assert_eq!((config.architecture.as_str(), settings), ("llama", [7, 2, 1]));
}

#[test]
fn an_unknown_quantisation_is_refused_by_name() {
    let changes = json!({ "quantization_config": { "quant_method": "awq" } });
    assert_refused(Folder::copy("llama").edit("config.json", changes).path(), &["config.json", "awq"]);
}

#[test]
fn text_settings_are_gathered_from_every_file() {
    let folder = Folder::copy("llama");
    let templates = json!([{ "name": "rag", "template": "other" }, { "name": "default", "template": "usual" }]);
    let tokens = json!({ "bos_token": null, "eos_token": { "content": "</s>" }, "chat_template": templates });
    folder.edit("tokenizer_config.json", tokens);
    folder.edit("generation_config.json", json!({ "eos_token_id": [7, 5], "temperature": 0.6, "top_k": 20 }));

    let Checkpoint { text, sampling, .. } = folder.open();
    assert_eq!((text.bos, text.eos), (Some(SpecialToken::Id(0)), Some(SpecialToken::Text("</s>".into()))));
    assert_eq!((text.stop_tokens, text.chat_template.as_deref()), (vec![2, 5, 7], Some("usual")));
    assert_eq!((sampling.temperature, sampling.top_k, sampling.top_p), (Some(0.6), Some(20), None));
    let greedy = folder.edit("generation_config.json", json!({ "do_sample": false })).open();
    assert_eq!(greedy.sampling.temperature, Some(0.0));

    fs::write(folder.file("tokenizer.json"), LFS_POINTER).unwrap();
    assert_refused(folder.path(), &["tokenizer.json: a Git LFS pointer"]);
    fs::remove_file(folder.file("tokenizer.json")).unwrap();
    assert!(matches!(folder.open().text.tokenizer, TokenizerSource::Missing));
}

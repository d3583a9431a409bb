//! Opening checkpoints: the committed fixtures, and files damaged in the ways that people meet.

mod gguf;
mod gguf_writer;
mod safetensors;

use std::fs;
use std::path::{Path, PathBuf};

use rufous_checkpoint::{Checkpoint, Config, Container, Experts, Family, Rope, RopeScaling, Tensor, read_text};
use tempfile::TempDir;

const LFS_POINTER: &str = "version https://git-lfs.github.com/spec/v1\noid sha256:0123\nsize 4000000\n";

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../fixtures").join(name)
}

#[track_caller]
fn assert_refused(path: &Path, expected: &[&str]) {
    let message = Checkpoint::open(path).map(drop).unwrap_err().to_string();
    assert!(expected.iter().all(|part| message.contains(part)) && !message.contains('\n'), "{message}");
}

fn contents(checkpoint: &Checkpoint, tensor: &Tensor) -> Vec<u8> {
    fs::read(&checkpoint.files[tensor.file]).unwrap()[tensor.offset as usize..][..tensor.bytes() as usize].to_vec()
}

#[test]
fn granite_reads_the_same_from_both_containers() {
    let [folder, gguf] = ["granitemoe", "granitemoe.gguf"].map(|name| Checkpoint::open(&fixture(name)).unwrap());
    let expected = Config {
        family: Family::GraniteMoe,
        layers: 3,
        hidden: 96,
        vocabulary: 301,
        context: 1024,
        heads: 6,
        kv_heads: vec![2; 3],
        head_size: 16,
        ffn_width: 64,
        experts: Some(Experts { count: 8, per_token: 3 }),
        norm_epsilon: 1e-5,
        rope: Rope { base: 50_000.0, scaling: RopeScaling::None },
        tied_head: true,
        embedding_scale: 1.5,
        residual_scale: 0.7,
        attention_scale: 0.375,
        logit_divisor: 1.25,
    };
    assert_eq!((&folder.config, folder.container), (&expected, Container::Safetensors));
    assert_eq!((&gguf.config, gguf.container), (&expected, Container::Gguf));
    assert_eq!(folder.text.stop_tokens, gguf.text.stop_tokens);
    assert_eq!(folder.text.chat_template.as_ref().unwrap(), gguf.text.chat_template.as_ref().unwrap());

    let saved = &folder.tensors["model.layers.2.block_sparse_moe.output_linear.weight"];
    let converted = &gguf.tensors["blk.2.ffn_down_exps.weight"];
    assert_eq!([&saved.shape, &converted.shape], [&[8, 96, 64]; 2]);
    assert_eq!([saved.bytes(), converted.bytes()], [8 * 96 * 64 * 2, 8 * 96 * 2 * 34]);
}

#[test]
fn llama_differs_between_containers_only_in_where_rope_scaling_is_kept() {
    let [folder, gguf] = ["llama", "llama.gguf"].map(|name| Checkpoint::open(&fixture(name)).unwrap());
    let scaling = RopeScaling::Llama3 {
        factor: 8.0,
        low_frequency_factor: 1.0,
        high_frequency_factor: 4.0,
        original_context: 128.0,
    };
    assert!(contents(&folder, &folder.tensors["lm_head.weight"]) == contents(&gguf, &gguf.tensors["output.weight"]));
    assert_eq!(gguf.tensors["rope_freqs.weight"].shape, [16]);
    assert_eq!(folder.config, Config { rope: Rope { scaling, ..gguf.config.rope }, ..gguf.config });
    assert_eq!((folder.config.head_size, folder.config.attention_scale), (32, 0.176_776_69));
}

#[test]
fn what_is_no_model_is_called_so() {
    let folder = TempDir::new().unwrap();
    let path = folder.path().join("m.gguf");
    assert_refused(&path, &["m.gguf: no such file"]);
    assert_refused(folder.path(), &["not a model"]);
    for (text, expected) in [("", "empty"), ("GG", "not a model"), ("<html>", "not a model"), (LFS_POINTER, "LFS")] {
        fs::write(&path, text).unwrap();
        assert_refused(&path, &["m.gguf", expected]);
    }
}

#[test]
fn text_is_decoded_by_its_byte_order_mark() {
    let folder = TempDir::new().unwrap();
    let read = |bytes: Vec<u8>| {
        fs::write(folder.path().join("text"), bytes).unwrap();
        read_text(&folder.path().join("text"))
    };
    let (text, marked) = ("é🦀", "\u{feff}é🦀");
    let utf16 = |to_bytes: fn(u16) -> [u8; 2]| marked.encode_utf16().flat_map(to_bytes).collect();
    for bytes in [text.into(), marked.into(), utf16(u16::to_le_bytes), utf16(u16::to_be_bytes)] {
        assert_eq!(read(bytes).unwrap(), text);
    }
    assert!(read(b"caf\xe9".to_vec()).unwrap_err().to_string().contains("expected UTF-8"));
}

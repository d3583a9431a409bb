//! Each fault gives one clear message and the right exit status.

use std::fs;

use crate::sandbox::{Sandbox, fixture};

const SECOND_SHARD: &str = "model-00002-of-00002.safetensors";

fn gguf() -> Vec<u8> {
    fs::read(fixture("granitemoe.gguf")).unwrap()
}

#[test]
fn wrong_usage() {
    let sandbox = Sandbox::new();
    for (arguments, word) in [
        ("run", "no prompt"),
        ("run Hi --ram lots", "8G"),
        ("run Hi --threads 0", "--threads"),
        ("run Hi --temperature -1", "temperature must be"),
        ("run Hi --top-p 2", "top_p must be"),
        ("run Hi --batch prompts.txt", "--batch"),
        ("serve --host 0.0.0.0 --port 0", "--api-key"),
    ] {
        sandbox.run(arguments).assert_error(2, &[word]);
    }
}

#[test]
fn a_truncated_or_missing_shard() {
    let sandbox = Sandbox::new();
    let whole = gguf();
    sandbox.write("short.gguf", &whole[..whole.len() - 1024]);
    sandbox.run("run Hi -m short.gguf").assert_error(1, &["short.gguf", "truncated"]);

    sandbox.copy_model("llama");
    let shard = sandbox.path().join("model").join(SECOND_SHARD);
    let whole = fs::read(&shard).unwrap();
    fs::write(&shard, &whole[..whole.len() - 1024]).unwrap();
    sandbox.run("run Hi -m model").assert_error(1, &[SECOND_SHARD, "truncated"]);
    fs::remove_file(shard).unwrap();
    sandbox.run("run Hi -m model").assert_error(1, &[SECOND_SHARD]);
}

#[test]
fn a_file_that_is_no_model() {
    let sandbox = Sandbox::new();
    sandbox.write("notes.gguf", "These are my notes, and they are not a model.");
    sandbox.run("run Hi -m notes.gguf").assert_error(1, &["notes.gguf", "not a"]);
    sandbox.run("run Hi -m absent.gguf").assert_error(1, &["absent.gguf"]);
}

#[test]
fn an_unknown_architecture_or_tensor_type() {
    let sandbox = Sandbox::new();
    sandbox.copy_model("granitemoe");
    sandbox.replace_in("model/config.json", "granitemoe", "novelmoe");
    sandbox.run("run Hi -m model").assert_error(1, &["novelmoe"]);

    // The type follows the tensor's name, its rank and its two dimensions.
    let (mut bytes, name) = (gguf(), b"token_embd.weight");
    let start = bytes.windows(name.len()).position(|window| window == name).unwrap();
    bytes[start + name.len() + 4 + 2 * 8] = 222;
    sandbox.write("novel.gguf", bytes);
    sandbox.run("run Hi -m novel.gguf").assert_error(1, &["222"]);
}

#[test]
fn a_budget_that_is_too_small() {
    let sandbox = Sandbox::new();
    let refused = sandbox.run("run Hi --ram 1M");
    refused.assert_error(1, &["1M is too small"]);

    let smallest = refused.stderr.split_whitespace().last().unwrap();
    let peak = sandbox.run(&format!("run Hi -n 8 --json --ram {smallest}")).record()["peak_memory"].as_u64().unwrap();
    assert!(peak <= smallest.trim_end_matches('M').parse::<u64>().unwrap() << 20);
}

#[test]
fn a_prompt_longer_than_the_context() {
    let sandbox = Sandbox::new();
    sandbox.write("prompts.txt", format!("Hi\n\n{}", "7".repeat(40)));
    sandbox.run("run --raw --context 16 --batch prompts.txt").assert_error(1, &["line 3", "40", "16"]);
}

#[test]
fn an_unusable_input_file() {
    let sandbox = Sandbox::new();
    sandbox.run("run --file absent.txt").assert_error(1, &["absent.txt"]);
    sandbox.write("latin1.txt", b"caf\xe9");
    sandbox.run("run --file latin1.txt").assert_error(1, &["latin1.txt", "UTF-8"]);
    sandbox.write("broken.jinja", "{% if %}");
    sandbox.run("run Hi --chat-template broken.jinja").assert_error(1, &["chat template"]);
}

#[test]
fn a_port_in_use() {
    let taken = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let port = taken.local_addr().unwrap().port().to_string();
    Sandbox::new().run(&format!("serve --port {port}")).assert_error(1, &["cannot listen", &port]);
}

#[test]
#[cfg(target_os = "linux")]
fn a_full_disk() {
    let full = fs::File::options().write(true).open("/dev/full").unwrap();
    let output = Sandbox::new().command("run Hi -n 4").stdout(full).output().unwrap();
    crate::sandbox::Outcome::from(output).assert_error(1, &["stdout", "No space left"]);
}

#[test]
fn an_unwritable_home_does_not_stop_a_run() {
    let sandbox = Sandbox::new();
    sandbox.write("home", "a file where the folder should be");
    assert_eq!(sandbox.run("run Hi -n 2 --ignore-eos --json").record()["generated_tokens"], 2);
}

use std::fs;

use crate::sandbox::Sandbox;

fn names_in(sandbox: &Sandbox) -> Vec<String> {
    let names = fs::read_dir(sandbox.path()).unwrap().map(|file| file.unwrap().file_name().into_string().unwrap());
    names.filter(|name| name.contains(".gguf")).collect()
}

#[test]
fn a_converted_model_chats_and_predicts_like_its_source() {
    let sandbox = Sandbox::new();
    let record = sandbox.run("convert -m llama -q q8_0 --json").record();
    assert_eq!(record["path"], "llama-Q8_0.gguf");
    assert_eq!(record["bytes"], sandbox.path().join("llama-Q8_0.gguf").metadata().unwrap().len());

    sandbox.write("text.txt", "The hummingbird flies 3,200 km in the spring. ".repeat(8));
    let [source, converted] = ["llama", "llama-Q8_0.gguf"].map(|model| {
        let chat = sandbox.run(&format!("run -m {model} -n 1 --json Hello")).record();
        let result = sandbox.run(&format!("perplexity -m {model} --file text.txt --context 64 --json")).record();
        (chat["prompt_tokens"].clone(), result["perplexity"].as_f64().unwrap())
    });
    assert!(source.0 == converted.0 && (source.1 / converted.1 - 1.0).abs() < 0.02, "{source:?} {converted:?}");
}

#[test]
fn a_file_is_replaced_only_when_asked_and_only_by_a_whole_one() {
    let (sandbox, precious) = (Sandbox::new(), b"precious");
    let contents = || fs::read(sandbox.path().join("out.gguf")).unwrap();
    sandbox.write("out.gguf", precious);
    sandbox.run("convert -m llama -o out.gguf").assert_error(1, &["out.gguf exists", "--force"]);

    sandbox.copy_model("granitemoe");
    let mut weights = fs::read(sandbox.path().join("model/model.safetensors")).unwrap();
    weights.iter_mut().rev().take(4).for_each(|byte| *byte = 0xff);
    sandbox.write("model/model.safetensors", weights);
    sandbox.run("convert -m model -o out.gguf --force").assert_error(1, &["not a number"]);
    assert_eq!((contents(), names_in(&sandbox)), (precious.into(), vec!["out.gguf".into()]));

    sandbox.run("convert -m llama -o out.gguf --force --json").record();
    assert!(contents().starts_with(b"GGUF"));
}

#[test]
fn what_cannot_be_converted_is_named() {
    let sandbox = Sandbox::new();
    sandbox.run("convert -m llama.gguf").assert_error(1, &["GGUF already"]);
    sandbox.run("convert -m llama -q Q3_K").assert_error(2, &["Q4_K_M"]);
    sandbox.run("convert -m llama -o absent/out.gguf").assert_error(1, &["cannot write absent/out.gguf"]);
    sandbox.run("convert -m llama -o .").assert_error(1, &["folder"]);
    assert!(names_in(&sandbox).is_empty());
}

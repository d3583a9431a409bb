use serde_json::Value;

use crate::sandbox::{MODELS, Outcome, Sandbox};

const GREEDY: &str = "run -n 8 --temperature 0 --ignore-eos";

fn tokens(outcome: Outcome) -> Value {
    outcome.record()["tokens"].take()
}

#[test]
fn the_answer_goes_to_stdout_and_statistics_to_stderr() {
    let sandbox = Sandbox::new();
    for model in MODELS {
        let record = sandbox.run(&format!("{GREEDY} Hello --json --device CPU --draft Off -m {model}")).record();
        assert_eq!(record["tokens"].as_array().unwrap().len(), 8);
        assert_eq!(record["finish_reason"], "length");

        let plain = sandbox.run(&format!("{GREEDY} Hello -m {model}"));
        assert_eq!(plain.stdout.trim_end(), record["text"].as_str().unwrap().trim_end());
        assert!(plain.stderr.contains("decode 8 tokens") && plain.stderr.contains("peak memory"), "{plain:?}");
        assert_eq!(plain.stderr.contains("hit rate"), model.starts_with("granitemoe"));
    }
}

#[test]
fn a_prompt_is_the_same_however_it_arrives() {
    let sandbox = Sandbox::new();
    let run = format!("{GREEDY} --json");
    let expected = tokens(sandbox.run(&format!("{run} Café")));
    assert_eq!(tokens(sandbox.pipe("Café\n", &run)), expected);

    sandbox.write("notepad.txt", "\u{feff}Café\r\n");
    sandbox.write("powershell.txt", Vec::from_iter("\u{feff}Café\r\n".encode_utf16().flat_map(u16::to_le_bytes)));
    sandbox.write("padded.txt", "Café \n\n \n");
    for file in ["notepad.txt", "powershell.txt", "padded.txt"] {
        assert_eq!(tokens(sandbox.run(&format!("{run} --file {file}"))), expected);
    }

    let by_hand = "<|im_start|>user\nCafé<|im_end|>\n<|im_start|>assistant\n\n";
    assert_eq!(tokens(sandbox.pipe(by_hand, &format!("{run} --raw"))), expected);
}

#[test]
fn a_batch_answers_each_line_as_it_would_alone() {
    let sandbox = Sandbox::new();
    let prompts: Vec<String> = (0..34).map(|number| format!("bird{number}")).collect();
    sandbox.write("prompts.txt", format!("\u{feff}{}\r\n", prompts.join("\r\n \r\n")));
    let run = "run -n 3 --seed 1 --json --raw";
    let records = sandbox.run(&format!("{run} --batch prompts.txt")).records();
    assert_eq!(records.len(), prompts.len());
    for index in [0, 9, 33] {
        assert_eq!(records[index]["tokens"], tokens(sandbox.run(&format!("{run} {}", prompts[index]))));
    }
}

#[test]
fn only_a_seed_makes_sampling_repeat() {
    let sandbox = Sandbox::new();
    let sample = |seed| tokens(sandbox.run(&format!("run Hi -n 16 --temperature 5 --ignore-eos --json {seed}")));
    assert_eq!(sample("--seed 7"), sample("--seed 7 --threads 1"));
    assert_ne!(sample(""), sample(""));
}

#[test]
fn the_template_can_be_replaced_or_absent() {
    let sandbox = Sandbox::new();
    let run = format!("{GREEDY} --json");
    let raw = tokens(sandbox.run(&format!("{run} --raw AB -m llama")));
    sandbox.write("join.jinja", "\u{feff}{% for message in messages %}\r\n{{ message.content }}{% endfor %}\r\n");
    assert_eq!(tokens(sandbox.run(&format!("{run} --chat-template join.jinja --system A B -m llama"))), raw);

    sandbox.copy_model("llama");
    sandbox.replace_in("model/tokenizer_config.json", "chat_template", "unused");
    assert_eq!(tokens(sandbox.run(&format!("{run} AB -m model"))), raw);
    sandbox.run("chat -m model").assert_error(1, &["--chat-template"]);
}

#[test]
fn a_closed_stdout_ends_the_run_quietly() {
    let sandbox = Sandbox::new();
    let (_, closed) = std::io::pipe().unwrap();
    let outcome = Outcome::from(sandbox.command(&format!("{GREEDY} Hi")).stdout(closed).output().unwrap());
    assert!(outcome.status == Some(0) && !outcome.stderr.contains("error"), "{outcome:?}");
}

#[test]
fn nothing_is_listed_before_a_download() {
    assert_eq!(Sandbox::new().run("list --json").record(), serde_json::json!([]));
}

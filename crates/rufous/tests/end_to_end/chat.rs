use std::io::{BufRead, BufReader, Write};

use crate::sandbox::Sandbox;

#[test]
fn later_turns_reuse_earlier_ones_until_cleared() {
    let script =
        "\u{feff}Where does the rufous hummingbird go in the autumn?\r\n\r\nWhy?\n/clear\nWhy?\n/exit\nUnread\n";
    let sandbox = Sandbox::new();
    let turns = sandbox.pipe(script, "chat -n 4 --temperature 0 --json").records();
    let count = |turn: usize, field: &str| turns[turn][field].as_u64().unwrap();
    assert_eq!(turns.len(), 3);
    assert!(count(1, "cached_tokens") >= count(0, "prompt_tokens"), "{turns:?}");

    let alone = sandbox.run("run Why? -n 4 --temperature 0 --json").record();
    assert_eq!(turns[2]["prompt_tokens"], alone["prompt_tokens"]);
    assert_eq!(turns[2]["tokens"], alone["tokens"]);

    let powershell = Vec::from_iter("\u{feff}Why? \r\n".encode_utf16().flat_map(u16::to_le_bytes));
    assert_eq!(sandbox.pipe(powershell, "chat -n 4 --temperature 0 --json").record()["tokens"], alone["tokens"]);
}

#[test]
fn a_line_shorter_than_a_byte_order_mark_is_answered_while_the_pipe_is_open() {
    let sandbox = Sandbox::new();
    let mut chat = sandbox.command("chat -n 1 --json").spawn().unwrap();
    chat.stdin.as_ref().unwrap().write_all(b"?\n").unwrap();
    let answer = BufReader::new(chat.stdout.as_mut().unwrap()).lines().next().unwrap().unwrap();
    assert!(answer.contains("generated_tokens") && chat.wait().unwrap().success(), "{answer}");
}

#[test]
fn reasoning_stays_off_stdout_and_can_be_turned_off() {
    let sandbox = Sandbox::new();
    sandbox.write("thinks.jinja", "{% for message in messages %}{{ message.content }}{% endfor %}<think>");
    let run =
        |options: &str| sandbox.run(&format!("run Why? -n 6 --temperature 0 --chat-template thinks.jinja {options}"));

    let record = run("--json").record();
    assert_eq!((&record["text"], &record["reasoning_tokens"]), (&"".into(), &record["generated_tokens"]));
    let shown = run("");
    assert_eq!(shown.stdout, "\n");
    assert!(shown.stderr.contains(record["reasoning"].as_str().unwrap()), "{shown:?}");

    let direct = run("--json --reasoning none").record();
    assert!(direct["text"] != "" && direct["reasoning"].is_null(), "{direct}");
    run("--reasoning lots").assert_error(2, &["none, low, medium, high or max"]);
}

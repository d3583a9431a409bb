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
}

use crate::sandbox::Sandbox;

/// Each digit is one token.
fn digits() -> String {
    "3141592653".repeat(20)
}

#[test]
fn a_prompt_is_reused_by_later_runs_and_chats_unless_the_cache_is_off() {
    let sandbox = Sandbox::new();
    let answer = |command: &str, options: &str| {
        let record = sandbox.pipe(digits(), &format!("{command} -n 8 --seed 1 --json {options}")).record();
        let count = |field: &str| record[field].as_u64().unwrap();
        (record["tokens"].clone(), count("prompt_tokens") - count("cached_tokens"))
    };
    let (tokens, whole) = answer("run", "--prefix-cache off");
    assert!(!sandbox.path().join("home/prefixes").exists());
    for (command, options, computed) in [
        ("run", "--prefix-cache 1G", whole),
        ("run", "--prefix-cache 1G --threads 1", 1),
        ("chat", "--prefix-cache 1G", 1),
        ("run", "--prefix-cache off", whole),
    ] {
        assert_eq!(answer(command, options), (tokens.clone(), computed), "{command} {options}");
    }
    sandbox.run("run Why? --prefix-cache maybe").assert_error(2, &["maybe", "or off"]);
}

#[test]
fn perplexity_saves_no_text() {
    let sandbox = Sandbox::new();
    sandbox.write("digits.txt", digits());
    sandbox.run("perplexity --file digits.txt --context 200 --prefix-cache 1G --json").record();
    assert!(!sandbox.path().join("home/prefixes").exists());
}

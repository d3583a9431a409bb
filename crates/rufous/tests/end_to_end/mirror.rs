use std::fs;

use crate::sandbox::Sandbox;

#[test]
fn a_mirror_never_changes_the_answer() {
    let sandbox = Sandbox::new();
    let run = "run Hello -n 8 --temperature 0 --ignore-eos --json --prefix-cache off -m granitemoe";
    let expected = sandbox.run(run).record()["tokens"].take();
    let assert_noted = |note: &str| {
        let outcome = sandbox.run(&format!("{run} --mirror model"));
        assert_eq!(outcome.record()["tokens"], expected);
        assert!(outcome.stderr.contains(note), "{outcome:?}");
        outcome.stderr
    };
    assert_noted("not using the mirror model");
    sandbox.copy_model("granitemoe");
    assert!(assert_noted("sharing the reads").contains("comparing"));
    assert!(!assert_noted("sharing the reads").contains("comparing"));

    let mut bytes = fs::read(sandbox.path().join("model/model.safetensors")).unwrap();
    bytes[500_000] ^= 0x40;
    sandbox.write("model/model.safetensors", bytes);
    assert_noted("model.safetensors differs");
}

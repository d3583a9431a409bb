use std::fs;
use std::path::PathBuf;

use serde_json::Value;

use crate::sandbox::{Sandbox, fixture};

const GIB: u64 = 1 << 30;

fn number(plan: &Value, key: &str) -> u64 {
    plan[key].as_u64().unwrap()
}

/// Published configs are not ours to include, so they are checked only where they are present.
fn published_configs() -> Vec<PathBuf> {
    let files = fs::read_dir(fixture("../../shared/data/configs")).into_iter().flatten();
    files.map(|file| file.unwrap().path()).filter(|path| path.to_str().unwrap().ends_with("_config.json")).collect()
}

#[test]
fn the_smallest_budget_is_the_one_that_the_engine_enforces() {
    let sandbox = Sandbox::new();
    let plan = sandbox.run("plan --context 200 --ram 1M --json").record();
    assert_eq!((&plan["fits"], &plan["speed"]), (&false.into(), &Value::Null));
    let least = number(&plan, "least_budget");
    sandbox.run(&format!("run --context 200 --device cpu --ram {least} -n 2 --json Hello")).record();
    let too_little = format!("run --context 200 --device cpu --ram {} Hello", least - (8 << 20));
    sandbox.run(&too_little).assert_error(1, &["too small"]);
}

#[test]
fn a_config_alone_foretells_what_convert_makes() {
    let sandbox = Sandbox::new();
    sandbox.write("config.json", fs::read(fixture("granitemoe/config.json")).unwrap());
    sandbox.run("convert -m granitemoe -q Q5_K_M -o made.gguf --json").record();
    let made = sandbox.run("plan -m made.gguf --sizes-only --json").record();
    for model in [".", "config.json", "granitemoe"] {
        let foretold = sandbox.run(&format!("plan -m {model} -q Q5_K_M --sizes-only --json")).record();
        for key in ["parameters", "dense_bytes", "expert_bytes", "context_bytes", "bytes_per_token"] {
            assert_eq!(number(&foretold, key), number(&made, key), "{model}: {key}");
        }
    }
    sandbox.run("plan -m made.gguf -q Q8_0").assert_error(1, &["GGUF already"]);
}

#[test]
fn the_report_has_sizes_speeds_and_a_verdict() {
    let report = Sandbox::new().run("plan --ram 100T").stdout;
    for words in ["Dense weights", "Smallest budget", " tok/s", "A long prompt", "It runs in 100 TiB, with all"] {
        assert!(report.contains(words), "{report}");
    }
}

#[test]
fn every_published_config_gives_a_plan_or_names_its_architecture() {
    const OTHER_FAMILIES: [&str; 5] = ["DFlash", "Flash-Next", "DeepSeek-V3.2", "DeepSeek-V4", "Kimi-K3"];
    let sandbox = Sandbox::new();
    for path in published_configs() {
        sandbox.write("config.json", fs::read(&path).unwrap());
        let outcome = sandbox.run("plan -m config.json --ram 4T --sizes-only --json");
        if OTHER_FAMILIES.iter().any(|name| path.to_str().unwrap().contains(name)) {
            outcome.assert_error(1, &["unsupported"]);
            continue;
        }
        let plan = outcome.record();
        let weights = number(&plan, "dense_bytes") + number(&plan, "expert_bytes");
        let bits = 8.0 * weights as f64 / number(&plan, "parameters") as f64;
        assert!(plan["fits"] == true && (4.0..17.0).contains(&bits), "{path:?}: {plan}");
    }
}

#[test]
fn glm_in_int4_fits_16_gib_with_a_long_context() {
    let Ok(config) = fs::read(fixture("../../shared/data/configs/zai-org--GLM-5.2-FP8_config.json")) else { return };
    let sandbox = Sandbox::new();
    sandbox.write("config.json", config);
    let plan = sandbox.run("plan -m . -q int4 --ram 16G --context 32000 --threads 16 --sizes-only --json").record();
    assert!(plan["fits"] == true && number(&plan, "least_budget") < 16 * GIB, "{plan}");
    // The published container's experts have 21,233,664 bytes each, and a token takes 600.
    assert_eq!(number(&plan, "expert_bytes_per_token"), 600 * 21_233_664);
}

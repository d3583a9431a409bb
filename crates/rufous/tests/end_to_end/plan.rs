use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::path::PathBuf;
use std::{fs, thread};

use serde_json::{Value, json};

use crate::sandbox::{Outcome, Sandbox, fixture};

const GIB: u64 = 1 << 30;

fn number(plan: &Value, key: &str) -> u64 {
    plan[key].as_u64().unwrap()
}

fn sizes(plan: &Value) -> [u64; 5] {
    ["parameters", "dense_bytes", "expert_bytes", "context_bytes", "bytes_per_token"].map(|key| number(plan, key))
}

/// Published configs are not ours to include, so they are checked only where they are present.
fn published_configs() -> Vec<PathBuf> {
    let files = fs::read_dir(fixture("../../shared/data/configs")).into_iter().flatten();
    files.map(|file| file.unwrap().path()).filter(|path| path.to_str().unwrap().ends_with("_config.json")).collect()
}

/// The address of a Hub whose every repository holds one GGUF, which it gives out only in ranges.
fn start_hub(file: Vec<u8>) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let (endpoint, hash) = (format!("http://{}", listener.local_addr().unwrap()), "0".repeat(40));
    let listing = json!([{ "type": "file", "path": "tiny-Q8_0.gguf", "oid": hash, "size": file.len() }]);
    thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let lines = BufReader::new(&stream).lines().map_while(Result::ok).take_while(|line| !line.is_empty());
            let request: Vec<_> = lines.map(|line| line.to_lowercase()).collect();
            let range = request.iter().find_map(|line| line.strip_prefix("range: bytes=")?.split_once('-'));
            let (head, body) = match range.map(|(first, last)| [first, last].map(|end| end.parse::<usize>().unwrap())) {
                Some([first, last]) => (
                    format!("206 Part\r\ncontent-range: bytes {first}-{last}/{}", file.len()),
                    file[first..=last].into(),
                ),
                None if request[0].contains("/tree/") => ("200 OK".into(), listing.to_string().into_bytes()),
                None => ("200 OK".into(), json!({ "sha": hash }).to_string().into_bytes()),
            };
            let head = format!("HTTP/1.1 {head}\r\ncontent-length: {}\r\nconnection: close\r\n\r\n", body.len());
            stream.write_all(&[head.into_bytes(), body].concat()).ok();
        }
    });
    endpoint
}

#[test]
fn a_model_on_the_hub_is_planned_without_being_downloaded() {
    let (sandbox, hub) = (Sandbox::new(), start_hub(fs::read(fixture("granitemoe.gguf")).unwrap()));
    let mut command = sandbox.command("plan -m owner/model --sizes-only --json");
    command.env_remove("HF_HUB_OFFLINE").env("HF_ENDPOINT", hub).env("NO_PROXY", "127.0.0.1");
    let (remote, local) = (Outcome::from(command.output().unwrap()).record(), sandbox.run("plan --sizes-only --json"));
    assert_eq!(sizes(&remote), sizes(&local.record()));
    sandbox.run("run -m owner/model Hello").assert_error(1, &["HF_HUB_OFFLINE"]);
}

#[test]
fn the_smallest_budget_is_the_one_that_the_engine_enforces() {
    let sandbox = Sandbox::new();
    let plan = sandbox.run("plan --context 200 --ram 1M --json").record();
    assert_eq!((&plan["fits"], &plan["speed"]), (&false.into(), &Value::Null));
    let least = number(&plan, "least_budget");
    sandbox.run(&format!("run --context 200 --device cpu --ram {least} -n 2 --json Hello")).record();
    let too_little = format!("run --context 200 --device cpu --ram {} Hello", least - (16 << 20));
    sandbox.run(&too_little).assert_error(1, &["too small"]);
}

#[test]
fn a_config_alone_foretells_what_convert_makes() {
    let sandbox = Sandbox::new();
    fs::create_dir(sandbox.path().join("bare")).unwrap();
    sandbox.write("bare/config.json", fs::read(fixture("granitemoe/config.json")).unwrap());
    sandbox.run("convert -m granitemoe -q Q5_K_M -o made.gguf --json").record();
    let made = sandbox.run("plan -m made.gguf --sizes-only --json").record();
    for model in ["bare", "bare/config.json", "granitemoe"] {
        let foretold = sandbox.run(&format!("plan -m {model} -q Q5_K_M --sizes-only --json")).record();
        assert_eq!(sizes(&foretold), sizes(&made), "{model}");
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
            outcome
                .assert_error(1, &[if path.to_str().unwrap().contains("DFlash") { "--draft" } else { "unsupported" }]);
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

//! How each agent is pointed at a server for one run, without writing to its user's configuration.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result};
use serde_json::{Value, json};

use super::server::Endpoint;

/// Holds the server's key, which would be visible to other users on a command line.
const KEY_VARIABLE: &str = "RUFOUS_LAUNCH_KEY";
/// An agent's first prompt can take a large model on a small machine a very long time.
const PATIENCE_MS: u32 = 4 * 3_600_000;

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Agent {
    Claude,
    Codex,
    Opencode,
    Pi,
    Hermes,
}

impl Agent {
    /// Its executable, and a command that installs it.
    pub fn program(self) -> (&'static str, &'static str) {
        match self {
            Self::Claude => ("claude", "npm install -g @anthropic-ai/claude-code"),
            Self::Codex => ("codex", "npm install -g @openai/codex"),
            Self::Opencode => ("opencode", "npm install -g opencode-ai"),
            Self::Pi => ("pi", "npm install -g @earendil-works/pi-coding-agent"),
            Self::Hermes => ("hermes", "pip install hermes-agent"),
        }
    }

    /// `files` is a folder that lasts for the run.
    pub fn configure(
        self,
        command: &mut Command,
        arguments: Vec<OsString>,
        server: &Endpoint,
        files: &Path,
    ) -> Result<()> {
        command.env(KEY_VARIABLE, &server.key);
        match self {
            Self::Claude => claude(command, server, files)?.args(arguments),
            Self::Codex => codex(command, server).args(overrides_first(arguments)),
            Self::Opencode => opencode(command, server)?.args(arguments),
            Self::Pi => pi(command, server, files)?.args(arguments),
            Self::Hermes => hermes(command, server)?.args(arguments),
        };
        Ok(())
    }
}

impl Endpoint {
    fn openai_url(&self) -> String {
        format!("{}/v1", self.url)
    }

    /// Agents set this much of the context aside for the answer.
    fn output_limit(&self) -> usize {
        (self.context / 4).clamp(1, 32_000)
    }
}

fn claude<'a>(command: &'a mut Command, server: &Endpoint, files: &Path) -> Result<&'a mut Command> {
    let mut variables = vec![
        ("ANTHROPIC_BASE_URL".to_owned(), server.url.clone()),
        ("ANTHROPIC_AUTH_TOKEN".into(), server.key.clone()),
        ("ANTHROPIC_API_KEY".into(), String::new()),
        ("ANTHROPIC_MODEL".into(), server.model.clone()),
        ("CLAUDE_CODE_MAX_CONTEXT_TOKENS".into(), server.context.to_string()),
        ("CLAUDE_CODE_MAX_OUTPUT_TOKENS".into(), server.output_limit().to_string()),
        ("CLAUDE_CODE_ATTRIBUTION_HEADER".into(), "0".into()),
        ("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC".into(), "1".into()),
        ("API_TIMEOUT_MS".into(), PATIENCE_MS.to_string()),
        ("API_FORCE_IDLE_TIMEOUT".into(), "0".into()),
        ("CLAUDE_STREAM_IDLE_TIMEOUT_MS".into(), PATIENCE_MS.to_string()),
    ];
    for tier in ["FABLE", "OPUS", "SONNET", "HAIKU"] {
        variables.push((format!("ANTHROPIC_DEFAULT_{tier}_MODEL"), server.model.clone()));
    }
    for cloud in ["BEDROCK", "VERTEX", "FOUNDRY", "MANTLE", "GATEWAY", "ANTHROPIC_AWS", "ANTHROPIC_GOOGLE_CLOUD"] {
        variables.push((format!("CLAUDE_CODE_USE_{cloud}"), String::new()));
    }
    // The `env` of the user's settings outranks the environment, and these settings outrank the user's.
    // Web search would run on Anthropic's servers.
    let settings = json!({ "env": Value::from_iter(variables.clone()), "permissions": { "deny": ["WebSearch"] } });
    Ok(command.envs(variables).arg("--settings").arg(write(files, "settings.json", &settings.to_string())?))
}

/// The values are TOML, whose strings are written as JSON's are.
fn codex<'a>(command: &'a mut Command, server: &Endpoint) -> &'a mut Command {
    for (key, value) in [
        ("model", json!(server.model)),
        ("model_provider", json!("rufous")),
        ("model_providers.rufous.name", json!("Rufous")),
        ("model_providers.rufous.base_url", json!(server.openai_url())),
        ("model_providers.rufous.env_key", json!(KEY_VARIABLE)),
        ("model_providers.rufous.wire_api", json!("responses")),
        ("model_context_window", json!(server.context)),
        ("model_auto_compact_token_limit", json!(server.context * 9 / 10)),
        ("web_search", json!("disabled")),
    ] {
        command.arg("-c").arg(format!("{key}={value}"));
    }
    command
}

/// In Codex, a `-c` after the subcommand can discard those before it, and the prompt would go to the usual provider.
fn overrides_first(arguments: Vec<OsString>) -> Vec<OsString> {
    let (mut overrides, mut others, mut arguments) = (Vec::new(), Vec::new(), arguments.into_iter());
    while let Some(argument) = arguments.next() {
        match argument.to_str().unwrap_or_default() {
            "--" => others.extend([argument].into_iter().chain(&mut arguments)),
            "-c" | "--config" => overrides.extend([argument].into_iter().chain(arguments.next())),
            joined if joined.starts_with("-c") || joined.starts_with("--config=") => overrides.push(argument),
            _ => others.push(argument),
        }
    }
    [overrides, others].concat()
}

fn opencode<'a>(command: &'a mut Command, server: &Endpoint) -> Result<&'a mut Command> {
    const VARIABLE: &str = "OPENCODE_CONFIG_CONTENT";
    let model = format!("rufous/{}", server.model);
    // A built-in agent's own model would outrank the general one.
    let agents = ["build", "plan", "general", "explore", "title", "summary", "compaction"];
    let ours = json!({
        "model": model,
        "small_model": model,
        "agent": Value::from_iter(agents.map(|agent| (agent, json!({ "model": model })))),
        "enabled_providers": ["rufous"],
        "provider": { "rufous": {
            "npm": "@ai-sdk/openai-compatible",
            "name": "Rufous",
            "options": { "baseURL": server.openai_url(), "apiKey": server.key, "timeout": false, "chunkTimeout": PATIENCE_MS },
            "models": { &server.model: { "limit": { "context": server.context, "output": server.output_limit() } } },
        } },
    });
    let mut config = match env::var(VARIABLE) {
        Ok(theirs) if !theirs.is_empty() => serde_json::from_str(&theirs).context(format!("{VARIABLE} is not JSON"))?,
        _ => Value::Null,
    };
    overlay(&mut config, ours);
    Ok(command.env(VARIABLE, config.to_string()).env("OPENCODE_DISABLE_MODELS_FETCH", "1"))
}

fn overlay(base: &mut Value, over: Value) {
    match (base, over) {
        (Value::Object(base), Value::Object(over)) => {
            over.into_iter().for_each(|(key, value)| overlay(base.entry(key).or_insert(Value::Null), value));
        }
        (base, over) => *base = over,
    }
}

/// Pi reads providers from its user's `models.json` or from an extension.
fn pi<'a>(command: &'a mut Command, server: &Endpoint, files: &Path) -> Result<&'a mut Command> {
    let provider = json!({
        "baseUrl": server.openai_url(),
        "apiKey": format!("${KEY_VARIABLE}"),
        "api": "openai-completions",
        "models": [{
            "id": server.model,
            "name": server.model,
            "reasoning": true,
            "input": ["text"],
            "cost": { "input": 0, "output": 0, "cacheRead": 0, "cacheWrite": 0 },
            "contextWindow": server.context,
            "maxTokens": server.output_limit(),
        }],
    });
    let extension =
        write(files, "rufous.js", &format!("export default (pi) => pi.registerProvider('rufous', {provider});\n"))?;
    Ok(command.arg("--extension").arg(extension).args(["--provider", "rufous", "--model", &server.model]))
}

/// Hermes takes a server's key and context only from the file in its home, so it gets a home of its own.
fn hermes<'a>(command: &'a mut Command, server: &Endpoint) -> Result<&'a mut Command> {
    let home = rufous_api::default_home().context("hermes needs a folder; set RUFOUS_HOME")?.join("agents/hermes");
    // JSON is also YAML.
    let config = json!({ "model": {
        "provider": "custom",
        "default": server.model,
        "base_url": server.openai_url(),
        "api_key": format!("${{{KEY_VARIABLE}}}"),
        "context_length": server.context,
        "max_tokens": server.output_limit(),
    } });
    write(&home, "config.yaml", &config.to_string())?;
    // These would outrank the file.
    for variable in ["CUSTOM_BASE_URL", "HERMES_INFERENCE_MODEL", "HERMES_INFERENCE_PROVIDER"] {
        command.env_remove(variable);
    }
    Ok(command.env("HERMES_HOME", home))
}

/// Writes a file that only this user can read.
fn write(folder: &Path, name: &str, contents: &str) -> Result<PathBuf> {
    let path = folder.join(name);
    let write = || {
        fs::create_dir_all(folder)?;
        let draft = tempfile::NamedTempFile::new_in(folder)?;
        fs::write(&draft, contents)?;
        anyhow::Ok(draft.persist(&path)?)
    };
    write().with_context(|| format!("cannot write {}", path.display()))?;
    Ok(path)
}

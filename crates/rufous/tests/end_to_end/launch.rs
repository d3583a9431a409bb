//! `rufous launch`, with a shell script in the place of each agent. `checks/test_agents.py` runs the real ones.
#![cfg(unix)]

use std::collections::HashMap;
use std::fs::{self, Permissions};
use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::os::unix::fs::PermissionsExt;
use std::process::{Child, Command};
use std::thread;

use serde_json::{Value, json};

use crate::http::{Server, signal};
use crate::sandbox::{Outcome, Sandbox};

/// Writes down what it was given, then exits with the status that it reads from stdin.
const STAND_IN: &str = r#"#!/bin/sh
printf '%s\n' "$@" > arguments
env > environment
if [ -f "$2" ]; then cp "$2" file; fi
echo ready
read status
exit "$status"
"#;

fn launch(sandbox: &Sandbox, arguments: &str) -> Command {
    let agent = arguments.split(' ').next().unwrap();
    sandbox.write(agent, STAND_IN);
    fs::set_permissions(sandbox.path().join(agent), Permissions::from_mode(0o755)).unwrap();
    let mut command = sandbox.command(&format!("launch {arguments}"));
    command.env("PATH", format!("{}:/usr/bin:/bin", sandbox.path().display())).env("HOME", sandbox.path().join("user"));
    command
}

struct Agent {
    launcher: Child,
    arguments: Vec<String>,
    environment: HashMap<String, String>,
    /// What was in the file that its second argument named.
    file: String,
}

impl Agent {
    fn start(sandbox: &Sandbox, command: &mut Command) -> Self {
        let mut launcher = command.spawn().unwrap();
        if BufReader::new(launcher.stdout.take().unwrap()).lines().next().is_none() {
            panic!("the agent did not start: {:?}", launcher.wait_with_output());
        }
        let read = |name| fs::read_to_string(sandbox.path().join(name)).unwrap_or_default();
        let pair = |line: &str| line.split_once('=').map(|(name, value)| (name.into(), value.into()));
        let (arguments, environment) = (read("arguments"), read("environment"));
        let arguments = arguments.lines().map(String::from).collect();
        Self { launcher, arguments, environment: environment.lines().filter_map(pair).collect(), file: read("file") }
    }

    fn exit(mut self, status: i32) -> Option<i32> {
        writeln!(self.launcher.stdin.take().unwrap(), "{status}").unwrap();
        self.launcher.wait().unwrap().code()
    }

    fn claudes_server(&self) -> String {
        self.environment["ANTHROPIC_BASE_URL"].replace("http://", "")
    }
}

#[test]
fn each_agent_is_told_of_a_running_server_and_no_argument_holds_the_key() {
    let server = Server::start("--api-key secret --context 512");
    let (url, port) = (format!("http://{}", server.address), server.address.rsplit(':').next().unwrap());
    for name in ["claude", "codex", "opencode", "pi", "hermes"] {
        let sandbox = Sandbox::new();
        let mut command = launch(&sandbox, &format!("{name} --port {port} --api-key secret exec --port x -c a=b last"));
        command.env("ANTHROPIC_API_KEY", "theirs").env("no_proxy", "a.test").env_remove("NO_PROXY");
        let agent = Agent::start(&sandbox, command.env("OPENCODE_CONFIG_CONTENT", r#"{"agent":{"plan":{"steps":3}}}"#));
        let (arguments, variable) = (agent.arguments.join(" "), |name: &str| agent.environment[name].as_str());

        let mut ending = "exec --port x -c a=b last";
        match name {
            "claude" => {
                let settings = agent.file.parse::<Value>().unwrap()["env"].take();
                assert!(settings.as_object().unwrap().iter().all(|(name, value)| variable(name) == value));
                let names = [
                    "ANTHROPIC_BASE_URL",
                    "ANTHROPIC_AUTH_TOKEN",
                    "ANTHROPIC_API_KEY",
                    "CLAUDE_CODE_MAX_CONTEXT_TOKENS",
                ];
                assert_eq!(names.map(variable), [&url, "secret", "", "512"]);
            }
            "codex" => {
                assert!(arguments.contains(&format!("-c model_providers.rufous.base_url=\"{url}/v1\"")));
                assert!(arguments.contains("-c model_context_window=512"));
                ending = "-c a=b exec --port x last";
            }
            "opencode" => {
                let config: Value = variable("OPENCODE_CONFIG_CONTENT").parse().unwrap();
                assert_eq!(config["provider"]["rufous"]["options"]["baseURL"], format!("{url}/v1"));
                assert_eq!(config["agent"]["plan"], json!({ "steps": 3, "model": "rufous/granitemoe" }));
            }
            "pi" => assert!(agent.file.contains(&url) && arguments.contains("--provider rufous --model granitemoe")),
            _ => {
                assert!(fs::read_to_string(format!("{}/config.yaml", variable("HERMES_HOME"))).unwrap().contains(&url))
            }
        }
        assert!(arguments.ends_with(ending) && !arguments.contains("secret"), "{arguments}");
        assert_eq!([variable("RUFOUS_LAUNCH_KEY"), variable("NO_PROXY")], ["secret", "127.0.0.1,a.test"]);
        assert_eq!(agent.exit(0), Some(0));
        assert!(!sandbox.path().join("user").exists());
    }

    let refused = |options: &str| {
        Outcome::from(launch(&server.sandbox, &format!("pi --port {port} {options}")).output().unwrap())
    };
    refused("").assert_error(1, &["--api-key"]);
    refused("--api-key secret -m llama.gguf").assert_error(1, &["granitemoe", "llama", "--port 0"]);
}

#[test]
fn a_server_is_started_beside_a_stranger_outlives_ctrl_c_and_ends_with_the_agent() {
    let (sandbox, stranger) = (Sandbox::new(), TcpListener::bind("127.0.0.1:0").unwrap());
    let taken = stranger.local_addr().unwrap();
    let probe = thread::spawn(move || {
        let lines = BufReader::new(stranger.accept().unwrap().0).lines().map(Result::unwrap);
        (String::from_iter(lines.take_while(|line| !line.is_empty())), stranger)
    });
    let agent =
        Agent::start(&sandbox, &mut launch(&sandbox, &format!("claude --port {} --api-key secret", taken.port())));
    assert!(!probe.join().unwrap().0.contains("secret"));

    let (address, settings) = (agent.claudes_server(), agent.arguments[1].clone());
    for _ in 0..2 {
        signal(&agent.launcher, "INT");
        let mut socket = TcpStream::connect(&address).unwrap();
        socket.write_all(b"GET /status HTTP/1.0\r\nHost: localhost\r\nx-api-key: secret\r\n\r\n").unwrap();
        assert!(BufReader::new(socket).lines().next().unwrap().unwrap().contains("200"));
    }
    assert_eq!(agent.exit(7), Some(7));
    assert!(address != taken.to_string() && !fs::exists(settings).unwrap());
}

#[test]
fn sigterm_is_passed_on() {
    let sandbox = Sandbox::new();
    let mut agent = Agent::start(&sandbox, &mut launch(&sandbox, "claude --port 0"));
    let _open_stdin = agent.launcher.stdin.take();
    signal(&agent.launcher, "TERM");
    assert_eq!(agent.launcher.wait().unwrap().code(), Some(128 + 15));
}

#[test]
fn a_missing_agent_is_reported_before_the_model_is_opened() {
    let sandbox = Sandbox::new();
    let output = sandbox.command("launch codex --port 0 -m missing.gguf").env("PATH", sandbox.path()).output();
    Outcome::from(output.unwrap()).assert_error(1, &["codex is not on the PATH", "npm install"]);
}

use std::fs;
use std::io::Write;
use std::path::Path;
use std::process::{Command, Stdio};

use serde_json::Value;
use tempfile::TempDir;

pub const MODELS: [&str; 4] = ["granitemoe", "granitemoe.gguf", "llama", "llama.gguf"];

pub fn fixture(name: &str) -> String {
    format!("{}/../../fixtures/{name}", env!("CARGO_MANIFEST_DIR"))
}

/// A model's tokens and their log-probabilities, according to transformers.
pub fn reference(model: &str) -> Value {
    serde_json::from_slice(&fs::read(fixture(&format!("{model}.json"))).unwrap()).unwrap()
}

/// A working folder that also holds every cache, so that tests touch nothing of the user's.
pub struct Sandbox(TempDir);

impl Sandbox {
    pub fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    pub fn path(&self) -> &Path {
        self.0.path()
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        fs::write(self.path().join(name), contents).unwrap();
    }

    /// Copies a fixture's folder to `model`, to be altered there.
    pub fn copy_model(&self, name: &str) {
        fs::create_dir(self.path().join("model")).unwrap();
        for file in fs::read_dir(fixture(name)).unwrap().map(Result::unwrap) {
            fs::copy(file.path(), self.path().join("model").join(file.file_name())).unwrap();
        }
    }

    pub fn replace_in(&self, name: &str, from: &str, to: &str) {
        self.write(name, fs::read_to_string(self.path().join(name)).unwrap().replace(from, to));
    }

    /// `rufous` with arguments separated by spaces. A fixture's name stands for its path.
    pub fn command(&self, arguments: &str) -> Command {
        let expand = |word: &str| if MODELS.contains(&word) { fixture(word) } else { word.into() };
        let mut command = Command::new(env!("CARGO_BIN_EXE_rufous"));
        command
            .args(arguments.split_whitespace().map(expand))
            .current_dir(self.path())
            .env("RUFOUS_MODEL", fixture("granitemoe.gguf"))
            .env("RUFOUS_HOME", self.path().join("home"))
            .env("HF_HUB_CACHE", self.path().join("hub"))
            .env("HF_HUB_OFFLINE", "1")
            .env_remove("RUFOUS_API_KEY")
            .env_remove("RUFOUS_PREFIX_CACHE")
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        command
    }

    pub fn run(&self, arguments: &str) -> Outcome {
        self.pipe("", arguments)
    }

    pub fn pipe(&self, stdin: impl AsRef<[u8]>, arguments: &str) -> Outcome {
        let mut child = self.command(arguments).spawn().unwrap();
        child.stdin.take().unwrap().write_all(stdin.as_ref()).unwrap();
        Outcome::from(child.wait_with_output().unwrap())
    }
}

#[derive(Debug)]
pub struct Outcome {
    pub status: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl From<std::process::Output> for Outcome {
    fn from(output: std::process::Output) -> Self {
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Self { status: output.status.code(), stdout: text(output.stdout), stderr: text(output.stderr) }
    }
}

impl Outcome {
    /// The lines of JSON from a successful run.
    #[track_caller]
    pub fn records(&self) -> Vec<Value> {
        assert_eq!(self.status, Some(0), "{self:?}");
        self.stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    #[track_caller]
    pub fn record(&self) -> Value {
        let [record] = self.records().try_into().unwrap();
        record
    }

    /// Asserts that there was one error, with this exit status and these words.
    #[track_caller]
    pub fn assert_error(&self, status: i32, words: &[&str]) {
        assert_eq!(self.status, Some(status), "{self:?}");
        assert_eq!(self.stderr.lines().filter(|line| line.starts_with("error: ")).count(), 1, "{self:?}");
        assert!(words.iter().all(|word| self.stderr.contains(word)) && !self.stderr.contains("panicked"), "{self:?}");
    }
}

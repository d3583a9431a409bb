//! The server that an agent talks to: one that is running already, or one in this process.

use std::thread::{self, JoinHandle};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use rufous_api::hub;
use rufous_server::{Access, Error, SIGNATURE, Server, Service, Stopper};
use serde_json::Value;

use crate::options::{GenerationOptions, ModelOptions};
use crate::output;

pub const LOOPBACK: &str = "127.0.0.1";
const PROBE_TIME_LIMIT: Duration = Duration::from_secs(5);

#[derive(clap::Args)]
pub struct ServerOptions {
    /// Use the server on this local port, or start one there; 0 starts one on a free port
    #[arg(long, default_value_t = 8080)]
    port: u16,
    /// The key that the server requires, or is to require
    #[arg(long, value_name = "KEY", env = "RUFOUS_API_KEY", hide_env_values = true,
          value_parser = crate::options::trimmed)]
    api_key: Option<String>,
    #[command(flatten)]
    model: ModelOptions,
    #[command(flatten)]
    generation: GenerationOptions,
}

/// What an agent has to be told.
pub struct Endpoint {
    pub url: String,
    pub key: String,
    pub model: String,
    pub context: usize,
}

/// A server in this process.
pub struct Running {
    stopper: Stopper,
    thread: JoinHandle<Result<(), Error>>,
}

impl Running {
    /// Returns once the model has saved its caches.
    pub fn stop(self) -> Result<()> {
        self.stopper.stop();
        Ok(self.thread.join().map_err(|_| anyhow!("the server crashed"))??)
    }
}

impl ServerOptions {
    pub fn find_or_start(self) -> Result<(Endpoint, Option<Running>)> {
        let defaults = self.generation.settings()?;
        let bind = |port| Server::bind(LOOPBACK, port, Access { api_key: self.api_key.clone(), ..Access::default() });
        let found = if self.port == 0 { None } else { self.find()? };
        if let Some(endpoint) = found {
            return Ok((endpoint, None));
        }
        // Some other program may have the port.
        let server = bind(self.port).or_else(|_| bind(0))?;
        let model = self.model.open()?;
        let endpoint = self.endpoint(server.address().port(), &self.model.model, model.plan().context, "Serving");
        let service = Service { model, name: self.model.model, defaults, effort: self.generation.reasoning };
        let stopper = server.stopper();
        let thread = thread::Builder::new().name("server".into()).spawn(move || server.run(service))?;
        Ok((endpoint, Some(Running { stopper, thread })))
    }

    fn find(&self) -> Result<Option<Endpoint>> {
        let config = ureq::Agent::config_builder().proxy(None).max_redirects(0).http_status_as_error(false);
        let client = config.timeout_global(Some(PROBE_TIME_LIMIT)).build().new_agent();
        let url = url(self.port);
        // The key is not shown to a program that has not said it is Rufous.
        let health = client.get(format!("{url}/health")).call();
        if !health.is_ok_and(|health| health.headers().get("server").is_some_and(|name| name == SIGNATURE)) {
            return Ok(None);
        }
        let unreadable = || format!("cannot read the status of the server at {url}");
        let request =
            client.get(format!("{url}/status")).header("x-api-key", self.api_key.as_deref().unwrap_or_default());
        let response = request.call().with_context(unreadable)?;
        ensure!(response.status() != 401, "the server at {url} needs its key; pass it with --api-key");
        let status: Value = serde_json::from_reader(response.into_body().into_reader()).with_context(unreadable)?;
        let (Some(served), Some(context)) = (status["model"].as_str(), status["context"].as_u64()) else {
            bail!(unreadable());
        };
        let wanted = &self.model.model;
        ensure!(
            wanted == hub::DEFAULT_MODEL || short_name(wanted) == short_name(served),
            "the server at {url} has {served}, not {wanted}; stop it, or start another with --port 0"
        );
        Ok(Some(self.endpoint(self.port, served, context as usize, "Using the running server of")))
    }

    fn endpoint(&self, port: u16, model: &str, context: usize, verb: &str) -> Endpoint {
        output::note(format_args!("{verb} {model} at {}, with a context of {context} tokens", url(port)));
        // Agents insist on some key.
        let key = self.api_key.clone().unwrap_or_else(|| "no-key-needed".into());
        Endpoint { url: url(port), key, model: short_name(model), context }
    }
}

fn url(port: u16) -> String {
    format!("http://{LOOPBACK}:{port}")
}

/// The last part of a path or repository, without the punctuation that agents give meanings of their own.
fn short_name(model: &str) -> String {
    let last = model.rsplit(['/', '\\']).find(|part| !part.is_empty()).unwrap_or(model).trim_end_matches(".gguf");
    let plain = last.replace(|letter: char| !letter.is_ascii_alphanumeric() && !"._".contains(letter), "-");
    match plain.trim_matches(['-', '.']) {
        "" => SIGNATURE.into(),
        name => name.into(),
    }
}

#[test]
fn names_are_safe_in_any_configuration() {
    assert_eq!(short_name("owner/Model-1.5B:Q4_K_M"), "Model-1.5B-Q4_K_M");
    assert_eq!(short_name("C:\\models\\--a \"b\".gguf"), "a--b");
    assert_eq!(short_name("models/tiny/"), "tiny");
    assert_eq!(short_name("."), "rufous");
}

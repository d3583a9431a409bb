use anyhow::Result;
use indicatif::HumanBytes;
use rufous_server::{Access, Error, Server, Service};
use serde_json::json;

use crate::options::{GenerationOptions, ModelOptions, WrongUsage};
use crate::{output, signals};

#[derive(clap::Args)]
pub struct Serve {
    /// The address to listen on; any but loopback needs --api-key
    #[arg(long, default_value = "127.0.0.1")]
    host: String,
    /// 0 picks a free port
    #[arg(long, default_value_t = 8080)]
    port: u16,
    /// Require `Authorization: Bearer KEY` of every request but /health and the web page's files
    #[arg(long, value_name = "KEY", env = "RUFOUS_API_KEY", hide_env_values = true,
          value_parser = crate::options::trimmed)]
    api_key: Option<String>,
    /// Another name by which clients may address the server; may be repeated
    #[arg(long, value_name = "NAME")]
    allow_host: Vec<String>,
    /// A web origin whose pages may call the server, such as http://localhost:3000; may be repeated
    #[arg(long, value_name = "ORIGIN")]
    allow_origin: Vec<String>,
    /// Print the URL, context and budget as one line of JSON once listening
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    model: ModelOptions,
    #[command(flatten)]
    generation: GenerationOptions,
}

impl Serve {
    pub fn execute(self) -> Result<()> {
        let defaults = self.generation.settings()?;
        let hosts = [self.allow_host, vec![self.host.clone()]].concat();
        let access = Access { api_key: self.api_key, hosts, origins: self.allow_origin };
        let server = match Server::bind(&self.host, self.port, access) {
            Err(error @ Error::NeedsKey(_)) => return Err(WrongUsage(error.to_string()).into()),
            result => result?,
        };
        let model = self.model.open()?;
        let stopper = server.stopper();
        let _interrupt = signals::on_signal(move || stopper.stop())?;

        let (url, plan) = (format!("http://{}", server.address()), model.plan());
        let budget = HumanBytes(plan.budget);
        let (context, gpu) = (plan.context, plan.gpu.as_ref().map_or(String::new(), |name| format!(", on {name}")));
        output::note(format_args!("Listening on {url} with a context of {context} tokens in {budget}{gpu}"));
        if self.json {
            output::line(json!({ "url": url, "context": plan.context, "budget": plan.budget }))?;
        }
        Ok(server.run(Service { model, name: self.model.model, defaults, effort: self.generation.reasoning })?)
    }
}

//! The HTTP server. One thread passes text along and another prepares requests; the model has its own.
//!
//! Each API is a [`wire::Api`]: a translation of its requests into the library's, and of the library's events into
//! its replies. [`answer`] does the rest for all of them.

mod access;
mod activity;
mod answer;
mod body;
mod chat;
mod completions;
mod content;
mod failure;
mod fields;
mod inspect;
mod messages;
mod models;
mod openai;
mod page;
mod parts;
mod responses;
mod sampling;
mod status;
#[cfg(test)]
mod tests;
mod wire;

use std::io;
use std::net::{SocketAddr, TcpListener, ToSocketAddrs};
use std::sync::Arc;
use std::time::Duration;

use axum::http::{Method, StatusCode, Uri, header};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::serve::ListenerExt;
use axum::{Router, middleware};
use rufous_api::{Conversation, Effort, Model, Settings};
use tokio::sync::watch;

pub use access::Access;
use failure::Failure;

/// The `Server` header of every response, by which a program can tell who has a port.
pub const SIGNATURE: &str = "rufous";

/// How long clients have to read their last events once the server is stopping.
const SHUTDOWN_GRACE: Duration = Duration::from_secs(2);

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot listen on {address}: {cause}")]
    Bind { address: String, cause: io::Error },
    #[error("{0} can be reached from other machines, so it needs --api-key")]
    NeedsKey(String),
    #[error("the server failed: {0}")]
    Io(#[from] io::Error),
}

/// What is served.
pub struct Service {
    pub model: Model,
    /// The model's name in responses. Requests may name any.
    pub name: String,
    /// Applies where a request does not say otherwise.
    pub defaults: Settings,
    /// The reasoning effort of a request that names none.
    pub effort: Option<Effort>,
}

impl Service {
    fn with_defaults(&self, conversation: Conversation) -> Conversation {
        Conversation { effort: conversation.effort.or(self.effort), ..conversation }
    }
}

/// What the handlers share.
struct App {
    service: Service,
    bodies: body::Limits,
    stopper: Stopper,
    /// When the server started, in seconds since 1970.
    started: u64,
    /// Tells this run's totals from those of an earlier run, or another replica.
    instance: String,
}

impl App {
    fn new(service: Service, stopper: Stopper) -> Arc<Self> {
        Arc::new(Self {
            bodies: body::Limits::new(service.model.plan().context),
            service,
            stopper,
            started: wire::now(),
            instance: wire::new_id(""),
        })
    }
}

/// Stops a server from any thread.
#[derive(Clone, Default)]
pub struct Stopper(watch::Sender<bool>);

impl Stopper {
    pub fn stop(&self) {
        self.0.send_replace(true);
    }

    async fn stopped(&self) {
        // The channel cannot close while `self` holds its sender.
        let _ = self.0.subscribe().wait_for(|stopped| *stopped).await;
    }
}

/// A claimed port. Binding comes first, so that a port in use is reported before a model is loaded.
pub struct Server {
    listener: TcpListener,
    address: SocketAddr,
    access: Access,
    stopper: Stopper,
}

impl Server {
    pub fn bind(host: &str, port: u16, access: Access) -> Result<Self, Error> {
        let failed = |cause| Error::Bind { address: format!("{host}:{port}"), cause };
        let addresses: Vec<_> = (host.trim_matches(['[', ']']), port).to_socket_addrs().map_err(failed)?.collect();
        if access.api_key.is_none() && addresses.iter().any(|address| !address.ip().is_loopback()) {
            return Err(Error::NeedsKey(host.into()));
        }
        let listener = TcpListener::bind(addresses.as_slice()).map_err(failed)?;
        listener.set_nonblocking(true)?;
        Ok(Self { address: listener.local_addr()?, listener, access, stopper: Stopper::default() })
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    pub fn stopper(&self) -> Stopper {
        self.stopper.clone()
    }

    /// Serves until stopped, then ends the answers in progress and drops the model.
    pub fn run(self, service: Service) -> Result<(), Error> {
        let Self { listener, address, access, stopper } = self;
        let router = routes()
            .layer(middleware::from_fn_with_state(Arc::new((access, address.ip())), access::guard))
            .layer(middleware::from_fn(failure::in_clients_format))
            .layer(middleware::map_response(sign))
            .with_state(App::new(service, stopper.clone()));

        // Tokenising takes many times a text's size in memory, so requests are prepared one at a time.
        tokio::runtime::Builder::new_current_thread().max_blocking_threads(1).enable_all().build()?.block_on(async {
            // Without this, each token would wait for the client to acknowledge the last.
            let listener = tokio::net::TcpListener::from_std(listener)?.tap_io(|socket| _ = socket.set_nodelay(true));
            let signal = stopper.clone();
            let serving = axum::serve(listener, router.into_make_service())
                .with_graceful_shutdown(async move { signal.stopped().await });
            let out_of_time = async {
                stopper.stopped().await;
                tokio::time::sleep(SHUTDOWN_GRACE).await;
            };
            tokio::select! {
                result = serving => Ok(result?),
                () = out_of_time => Ok(()),
            }
        })
    }
}

fn routes() -> Router<Arc<App>> {
    page::routes()
        .route("/v1/chat/completions", post(answer::handle::<chat::Chat>))
        .route("/v1/completions", post(answer::handle::<completions::Completions>))
        .route("/v1/responses", post(answer::handle::<responses::Responses>))
        .route("/v1/responses/input_tokens", post(inspect::input_tokens))
        .route("/v1/messages", post(answer::handle::<messages::Messages>))
        .route("/v1/messages/count_tokens", post(inspect::count_tokens))
        .route("/v1/models", get(models::list))
        .route("/v1/models/{*name}", get(models::describe))
        .route("/tokenize", post(inspect::tokenize))
        .route("/apply-template", post(inspect::apply_template))
        .route("/health", get(status::health))
        .route("/status", get(status::status))
        .route("/status/live", get(status::live))
        .route("/metrics", get(status::metrics))
        .fallback(async |method, uri| no_route(StatusCode::NOT_FOUND, method, uri))
        .method_not_allowed_fallback(async |method, uri| no_route(StatusCode::METHOD_NOT_ALLOWED, method, uri))
}

fn no_route(status: StatusCode, method: Method, uri: Uri) -> Failure {
    Failure::new(status, format!("there is no {method} {}", uri.path()))
}

async fn sign(response: Response) -> impl IntoResponse {
    ([(header::SERVER, SIGNATURE)], response)
}

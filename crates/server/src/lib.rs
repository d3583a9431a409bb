//! The HTTP server. It runs on one thread, since the model has its own and all that is left is to pass text along.

mod access;
mod body;
mod completions;
mod failure;
mod job;

use std::io;
use std::net::{SocketAddr, TcpListener, ToSocketAddrs};
use std::sync::Arc;
use std::time::Duration;

use axum::extract::State;
use axum::http::{Method, StatusCode, Uri};
use axum::response::IntoResponse;
use axum::routing::{get, post};
use axum::serve::ListenerExt;
use axum::{Json, Router, middleware};
use rufous_api::{Model, Settings};
use serde_json::json;
use tokio::sync::{Semaphore, watch};

pub use access::Access;
use failure::Failure;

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
}

/// What the handlers share.
struct App {
    service: Service,
    /// One permit for each byte of the bodies being read.
    body_room: Semaphore,
    /// One permit for each answer in progress.
    job_room: Arc<Semaphore>,
    stopper: Stopper,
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
        let app = App {
            service,
            body_room: Semaphore::new(body::TOTAL_LIMIT),
            job_room: Arc::new(Semaphore::new(job::LIMIT)),
            stopper: stopper.clone(),
        };
        let router = Router::new()
            .route("/health", get(health))
            .route("/v1/completions", post(completions::handle))
            .fallback(no_route)
            .layer(middleware::from_fn_with_state(Arc::new((access, address.ip())), access::guard))
            .with_state(Arc::new(app));

        tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
            // Without this, each token would wait for the client to acknowledge the last.
            let listener = tokio::net::TcpListener::from_std(listener)?.tap_io(|socket| _ = socket.set_nodelay(true));
            let signal = stopper.clone();
            let serving = axum::serve(listener, router).with_graceful_shutdown(async move { signal.stopped().await });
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

async fn health(State(app): State<Arc<App>>) -> impl IntoResponse {
    let (code, status) = if app.service.model.is_ready() {
        (StatusCode::OK, "ok")
    } else {
        (StatusCode::SERVICE_UNAVAILABLE, "loading")
    };
    (code, Json(json!({ "status": status })))
}

async fn no_route(method: Method, uri: Uri) -> Failure {
    Failure::new(StatusCode::NOT_FOUND, format!("there is no {method} {}", uri.path()))
}

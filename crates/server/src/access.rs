//! Who may use the server. Any web page can make a browser call a local port, so loopback alone is not enough.

use std::net::IpAddr;
use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, HeaderValue, Method, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use subtle::ConstantTimeEq;

use crate::{Failure, page};

#[derive(Clone, Debug, Default)]
pub struct Access {
    /// Required of every request but those for `/health` and the web page's files, if set.
    pub api_key: Option<String>,
    /// Names, besides `localhost`, by which the server may be addressed.
    pub hosts: Vec<String>,
    /// Web origins, besides the server's own, whose pages may call it.
    pub origins: Vec<String>,
}

/// The state is the rules and the address that the server listens on.
pub async fn guard(State(state): State<Arc<(Access, IpAddr)>>, request: Request, next: Next) -> Response {
    let (access, bound) = &*state;
    let headers = request.headers();
    if let Err(failure) = access.check_host(headers, *bound).and_then(|()| access.check_origin(headers)) {
        return failure.into_response();
    }
    let origin = headers.get(header::ORIGIN).cloned();
    let mut response = if origin.is_some() && request.method() == Method::OPTIONS {
        preflight(headers)
    } else if is_public(request.uri().path()) || access.accepts_key(headers) {
        next.run(request).await
    } else {
        Failure::new(StatusCode::UNAUTHORIZED, "the API key is missing or wrong; send `Authorization: Bearer KEY`")
            .with_code("invalid_api_key")
            .into_response()
    };
    if let Some(origin) = origin {
        response.headers_mut().insert(header::ACCESS_CONTROL_ALLOW_ORIGIN, origin);
        response.headers_mut().insert(header::VARY, HeaderValue::from_static("origin"));
    }
    response
}

impl Access {
    /// Stops DNS rebinding, in which a stranger's domain name is pointed at this machine.
    fn check_host(&self, headers: &HeaderMap, bound: IpAddr) -> Result<(), Failure> {
        let host = text(headers, "host");
        let authority = host.parse::<Authority>().ok();
        let name = authority.as_ref().map_or("", |authority| authority.host().trim_matches(['[', ']']));
        let is_ours = name.parse::<IpAddr>().is_ok_and(|address| address.is_loopback() || !bound.is_loopback());
        let mut names = self.hosts.iter().map(String::as_str).chain(["localhost"]);
        if is_ours || names.any(|allowed| allowed.eq_ignore_ascii_case(name)) {
            return Ok(());
        }
        Err(Failure::new(StatusCode::FORBIDDEN, format!("the host `{host}` is not allowed; see --allow-host")))
    }

    fn check_origin(&self, headers: &HeaderMap) -> Result<(), Failure> {
        let origin = text(headers, "origin");
        let is_ours = origin.split_once("://").is_some_and(|(_, host)| host == text(headers, "host"));
        let is_listed = self.origins.iter().any(|allowed| allowed.trim_end_matches('/').eq_ignore_ascii_case(origin));
        if !headers.contains_key(header::ORIGIN) || is_ours || is_listed {
            return Ok(());
        }
        Err(Failure::new(StatusCode::FORBIDDEN, format!("the origin `{origin}` is not allowed; see --allow-origin")))
    }

    fn accepts_key(&self, headers: &HeaderMap) -> bool {
        let bearer =
            text(headers, "authorization").split_once(' ').filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"));
        let given = [bearer.map_or("", |(_, key)| key.trim()), text(headers, "x-api-key")];
        self.api_key.as_ref().is_none_or(|key| given.iter().any(|given| key.as_bytes().ct_eq(given.as_bytes()).into()))
    }
}

/// A probe has no key, and the web page has to load before it can ask for one.
fn is_public(path: &str) -> bool {
    path == "/health" || page::has(path)
}

/// Tells the browser of an allowed page that it may send what it asked to.
fn preflight(headers: &HeaderMap) -> Response {
    let allowed = [
        (header::ACCESS_CONTROL_ALLOW_METHODS, "GET, POST"),
        (header::ACCESS_CONTROL_ALLOW_HEADERS, text(headers, "access-control-request-headers")),
    ];
    (StatusCode::NO_CONTENT, allowed).into_response()
}

fn text<'a>(headers: &'a HeaderMap, name: &str) -> &'a str {
    headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default()
}

//! `GET /v1/models`. The APIs share the path, so the one model is described with the fields of each.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use serde_json::{Value, json};

use crate::App;

pub async fn list(State(app): State<Arc<App>>) -> Json<Value> {
    let name = &app.service.name;
    Json(json!({
        "object": "list",
        "data": [description(&app)],
        "has_more": false,
        "first_id": name,
        "last_id": name,
        // Codex needs this. An entry would replace its system prompt, so it is left to its defaults.
        "models": [],
    }))
}

/// Any name selects the served model.
pub async fn describe(State(app): State<Arc<App>>) -> Json<Value> {
    Json(description(&app))
}

fn description(app: &App) -> Value {
    let (name, context) = (&app.service.name, app.service.model.plan().context);
    json!({
        "id": name,
        "object": "model",
        "created": app.started,
        "owned_by": crate::SIGNATURE,
        "context_length": context,
        // Anthropic's. The epoch is its way to say that a release date is unknown.
        "type": "model",
        "display_name": name,
        "created_at": "1970-01-01T00:00:00Z",
        "lifecycle": "active",
        "max_input_tokens": context,
    })
}

//! The monitor's server. It answers only GET, from the latest snapshot, and changes nothing.

use std::collections::HashMap;
use std::io;
use std::net::TcpListener;
use std::sync::{Arc, PoisonError, RwLock};

use axum::Router;
use axum::extract::{Query, State};
use axum::http::{StatusCode, Uri, header};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use hopweave_model::{PortId, cables_named};
use hopweave_monitor::{History, Moment, Snapshot, metrics};
use serde_json::json;

use crate::live::{live_page, live_text, port_page};

const HTML: &str = "text/html; charset=utf-8";
const JSON: &str = "application/json";
const TEXT: &str = "text/plain; version=0.0.4; charset=utf-8";

/// Serves from a thread of its own, one request at a time, so that no client can slow the sampling
/// much.
#[derive(Clone)]
pub struct Server {
    latest: Arc<RwLock<Arc<Snapshot>>>,
    history: Arc<History>,
}

impl Server {
    /// Starts with this snapshot.
    pub fn start(
        listener: TcpListener,
        first: Arc<Snapshot>,
        history: Arc<History>,
    ) -> io::Result<Self> {
        let server = Self { latest: Arc::new(first.into()), history };
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        listener.set_nonblocking(true)?;
        let listener = runtime.block_on(async { tokio::net::TcpListener::from_std(listener) })?;
        let router = Router::new().fallback(get(answer)).with_state(server.clone());
        std::thread::Builder::new()
            .spawn(move || runtime.block_on(async { axum::serve(listener, router).await }))?;
        Ok(server)
    }

    /// Serves this snapshot from now on.
    pub fn publish(&self, snapshot: Arc<Snapshot>) {
        *self.latest.write().unwrap_or_else(PoisonError::into_inner) = snapshot;
    }

    fn port(&self, snapshot: &Snapshot, name: &str) -> Result<(PortId, Vec<Moment>), String> {
        let ask =
            || "Name one port: SWITCH:NUMBER, GUID:NUMBER, or a host with one adapter.".to_owned();
        if !(1..200).contains(&name.len()) {
            return Err(ask());
        }
        let by_guid = name
            .rsplit_once(':')
            .and_then(|(guid, number)| snapshot.topology.port(guid, number.parse().ok()?));
        let ports = match by_guid {
            Some(port) => vec![port],
            None => cables_named(&snapshot.topology.fabric, &[name.to_owned()])
                .map_err(|error| format!("{}: {}.", error.message, error.help))?
                .concat(),
        };
        match ports[..] {
            [port] => Ok((port, self.history.of_port(snapshot.topology.key(port)))),
            _ => Err(ask()),
        }
    }
}

async fn answer(
    State(server): State<Server>,
    uri: Uri,
    Query(query): Query<HashMap<String, String>>,
) -> Response {
    let snapshot = server.latest.read().unwrap_or_else(PoisonError::into_inner).clone();
    let name = query.get("name").map_or("", |name| name.trim());
    let found =
        match uri.path() {
            "/" => Ok((HTML, live_page(&snapshot, query.contains_key("pause")))),
            "/port" => Ok((HTML, port_page(&snapshot, name, server.port(&snapshot, name)))),
            "/text" => Ok((TEXT, live_text(&snapshot.view))),
            "/metrics" => Ok((TEXT, metrics(&snapshot))),
            "/api/state" => Ok((JSON, json!(snapshot.view).to_string())),
            "/api/history" => server
                .port(&snapshot, name)
                .map(|(_, moments)| (JSON, json!({ "history": moments }).to_string())),
            _ => Err("There are /, /port, /text, /metrics, /api/state and /api/history?name=PORT."
                .into()),
        };
    let (status, kind, body) = match found {
        Ok((kind, page)) => (StatusCode::OK, kind, page),
        Err(why) => (StatusCode::NOT_FOUND, TEXT, why + "\n"),
    };
    let headers = [
        (header::CONTENT_TYPE, kind),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::CACHE_CONTROL, "no-store"),
    ];
    (status, headers, body).into_response()
}

//! The monitor's server. It answers only GET, from the latest snapshot and the history, and changes
//! nothing.

mod bodies;
mod connections;
mod routes;

use std::collections::BTreeMap;
use std::io;
use std::net::TcpListener;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use axum::Router;
use axum::body::Bytes;
use axum::extract::{Query, State};
use axum::http::{StatusCode, Uri, header};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use hopweave_monitor::{History, Snapshot, Topology};
use tokio::task::spawn_blocking;

use self::bodies::{Budget, Metrics};
use self::connections::Door;
use self::routes::{Reply, TEXT};
use crate::live::Atlas;

/// The cablings whose atlas is kept: the present one, and those that readers have gone back to.
const ATLASES: usize = 3;

struct Shared {
    latest: Mutex<Arc<Snapshot>>,
    history: Arc<History>,
    metrics: Mutex<Metrics>,
    budget: Budget,
    /// The latest first.
    atlases: Mutex<Vec<Arc<Atlas>>>,
    /// Pages are made one at a time, so that no client can slow the sampling much. The metrics have
    /// a turn of their own, and wait for no page.
    turns: [tokio::sync::Mutex<()>; 2],
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Shared {
    fn atlas(&self, topology: &Arc<Topology>) -> Arc<Atlas> {
        let mut atlases = lock(&self.atlases);
        let known = atlases.iter().position(|atlas| Arc::ptr_eq(&atlas.topology, topology));
        let atlas =
            known.map_or_else(|| Atlas::new(topology.clone()).into(), |nth| atlases.remove(nth));
        atlases.insert(0, atlas.clone());
        atlases.truncate(ATLASES);
        atlas
    }
}

/// Serves from threads of its own.
#[derive(Clone)]
pub struct Server(Arc<Shared>);

impl Server {
    /// The connections that it holds at a time. Others wait to be accepted.
    pub const MOST_CLIENTS: usize = 256;

    /// Starts with this snapshot.
    pub fn start(
        listener: TcpListener,
        first: Arc<Snapshot>,
        history: Arc<History>,
    ) -> io::Result<Self> {
        let server = Self(Arc::new(Shared {
            latest: first.into(),
            history,
            metrics: Mutex::default(),
            budget: Budget::default(),
            atlases: Mutex::default(),
            turns: Default::default(),
        }));
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .max_blocking_threads(2)
            .build()?;
        let door = runtime.block_on(async { Door::new(listener, Self::MOST_CLIENTS) })?;
        let router = Router::new().fallback(get(answer)).with_state(server.clone());
        std::thread::Builder::new()
            .spawn(move || runtime.block_on(async { axum::serve(door, router).await }))?;
        Ok(server)
    }

    /// Serves this snapshot from now on.
    pub fn publish(&self, snapshot: Arc<Snapshot>) {
        *lock(&self.0.latest) = snapshot;
    }
}

async fn answer(
    State(Server(shared)): State<Server>,
    uri: Uri,
    Query(query): Query<BTreeMap<String, String>>,
) -> Response {
    let is_metrics = uri.path() == "/metrics";
    let _turn = shared.turns[usize::from(is_metrics)].lock().await;
    let own = shared.clone();
    let work = move || {
        let snapshot = lock(&own.latest).clone();
        if is_metrics {
            return Some((StatusCode::OK, TEXT, lock(&own.metrics).of(&snapshot)));
        }
        let Reply { status, kind, body } = routes::reply(&own, &snapshot, uri.path(), &query);
        Some((status, kind, own.budget.lend(body)?))
    };
    let busy =
        (StatusCode::SERVICE_UNAVAILABLE, TEXT, Bytes::from("Too many answers are unread.\n"));
    let failed = (StatusCode::INTERNAL_SERVER_ERROR, TEXT, Bytes::from("That page has failed.\n"));
    let (status, kind, body) =
        spawn_blocking(work).await.map_or(failed, |made| made.unwrap_or(busy));
    let headers = [
        (header::CONTENT_TYPE, kind),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::CACHE_CONTROL, "no-store"),
        // A connection's time is limited, so each carries one answer.
        (header::CONNECTION, "close"),
    ];
    (status, headers, body).into_response()
}

//! The functions of `include/hopweave_sl.h`, which describes them.

use std::cell::RefCell;
use std::ffi::{CStr, CString, c_char, c_int};
use std::path::Path;
use std::sync::{Mutex, PoisonError};

use hopweave_leases::Lanes;
use hopweave_model::Diagnostic;
use hopweave_route::{SlPolicy, policy_named};

/// What C sees as `hopweave_sl`.
pub struct Handle {
    lanes: Mutex<Lanes>,
    policy: &'static dyn SlPolicy,
}

thread_local! {
    static ERROR: RefCell<CString> = RefCell::default();
}

fn or_note<T>(failure: T, work: impl FnOnce() -> Result<T, Diagnostic>) -> T {
    work().unwrap_or_else(|error| {
        ERROR.set(CString::new(error.to_string()).unwrap_or_default());
        failure
    })
}

fn missing(what: &str) -> Diagnostic {
    Diagnostic::error("sl::argument", format!("{what} is NULL"), "see hopweave_sl.h")
}

/// # Safety
///
/// The pointer is null, or leads to a C string.
unsafe fn text(pointer: *const c_char) -> Option<String> {
    // SAFETY: the caller's promise.
    (!pointer.is_null()).then(|| unsafe { CStr::from_ptr(pointer) }.to_string_lossy().into_owned())
}

/// Loads a plan's paths.
///
/// # Safety
///
/// Each pointer is null, or leads to a C string.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hopweave_sl_attach(
    plan: *const c_char,
    state: *const c_char,
    policy: *const c_char,
    sls: u16,
) -> Option<Box<Handle>> {
    // SAFETY: the caller's promise.
    let [plan, state, policy] = [plan, state, policy].map(|pointer| unsafe { text(pointer) });
    or_note(None, || {
        let plan = plan.ok_or_else(|| missing("the plan"))?;
        let policy = policy_named(policy.as_deref().unwrap_or("least-conflict"))?;
        let sls = Vec::from_iter((0..16).filter(|sl| sls >> sl & 1 == 1));
        let lanes = Lanes::new(Some(Path::new(&plan)), &sls)?;
        let lanes = lanes.shared(&state.map_or(Path::new(&plan).join("leases"), Into::into))?;
        Ok(Some(Handle { lanes: lanes.into(), policy }.into()))
    })
}

/// Gives a flow its SL.
///
/// # Safety
///
/// Each name is null, or leads to a C string.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hopweave_sl_open(
    handle: Option<&Handle>,
    source: *const c_char,
    destination: *const c_char,
    lease: Option<&mut u64>,
) -> c_int {
    // SAFETY: the caller's promise.
    let names = [source, destination].map(|pointer| unsafe { text(pointer) });
    or_note(-1, || {
        let (handle, lease) =
            handle.zip(lease).ok_or_else(|| missing("the handle or the lease"))?;
        let mut lanes = handle.lanes.lock().unwrap_or_else(PoisonError::into_inner);
        let [source, destination] =
            names.map(|name| lanes.port(&name.ok_or_else(|| missing("a port"))?));
        let granted = lanes.open(handle.policy, source?, destination?)?;
        *lease = granted.id;
        Ok(granted.sl.into())
    })
}

/// Releases a lease.
#[unsafe(no_mangle)]
pub extern "C" fn hopweave_sl_close(handle: Option<&Handle>, lease: u64) -> c_int {
    or_note(-1, || {
        let handle = handle.ok_or_else(|| missing("the handle"))?;
        handle.lanes.lock().unwrap_or_else(PoisonError::into_inner).close(lease)?;
        Ok(0)
    })
}

/// Frees a handle.
#[unsafe(no_mangle)]
pub extern "C" fn hopweave_sl_detach(_: Option<Box<Handle>>) {}

/// The last failure of this thread.
#[unsafe(no_mangle)]
pub extern "C" fn hopweave_sl_error() -> *const c_char {
    ERROR.with_borrow(|error| error.as_ptr())
}

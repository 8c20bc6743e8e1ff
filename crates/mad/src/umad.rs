//! libibumad, loaded at run time, so that the program also starts on a machine without it.

use std::ffi::{CStr, CString, c_char, c_int, c_long, c_uint, c_void};
use std::ptr;

use hopweave_model::Diagnostic;
use libloading::Library;
use rustix::io::Errno;

use crate::packet::{ADMINISTRATION, CLASS, DIRECTED, PERFORMANCE, class_version};
use crate::{Envelope, MAD, Reply, Transport};

/// The Q_Key of general services.
const Q_KEY: c_int = 0x8001_0000_u32 as c_int;

/// The kernel's header has 56 or 64 bytes.
const MAX_HEADER: usize = 64;

/// The kernel's header, and then a MAD.
#[repr(align(8))]
struct Buffer([u8; MAX_HEADER + MAD]);

/// `struct umad_ca_pair`. A planarized adapter has subnet management on one device, and general
/// services on another.
#[repr(C)]
#[derive(Default)]
struct Pair {
    smi_name: [u8; 20],
    smi_port: u32,
    gsi_name: [u8; 20],
    gsi_port: u32,
}

/// A device and its port. The library chooses what is left open.
#[derive(Clone, Debug, PartialEq, Eq)]
struct Device {
    name: Option<CString>,
    port: c_int,
}

impl Device {
    fn name(&self) -> *const c_char {
        self.name.as_ref().map_or(ptr::null(), |name| name.as_ptr())
    }
}

impl Pair {
    /// The device for subnet management, and the one for general services.
    fn devices(&self) -> Option<[Device; 2]> {
        let device = |name: &[u8], port: u32| {
            let name = CStr::from_bytes_until_nul(name).ok().filter(|name| !name.is_empty())?;
            Some(Device { name: Some(name.to_owned()), port: port as c_int })
        };
        Some([device(&self.smi_name, self.smi_port)?, device(&self.gsi_name, self.gsi_port)?])
    }
}

/// A class of MADs, registered on an open device.
struct Agent {
    class: u8,
    descriptor: c_int,
    id: c_int,
}

/// An open port. The types are those of `infiniband/umad.h`.
pub(crate) struct Umad {
    descriptors: Vec<c_int>,
    agents: Vec<Agent>,
    /// The device of the last MAD sent. One exchange keeps to one class, so its answers come
    /// there.
    listening: c_int,
    header: usize,
    buffer: Buffer,
    set_addr: unsafe extern "C" fn(*mut c_void, c_int, c_int, c_int, c_int) -> c_int,
    send: unsafe extern "C" fn(c_int, c_int, *mut c_void, c_int, c_int, c_int) -> c_int,
    recv: unsafe extern "C" fn(c_int, *mut c_void, *mut c_int, c_int) -> c_int,
    status: unsafe extern "C" fn(*mut c_void) -> c_int,
    close: unsafe extern "C" fn(c_int) -> c_int,
    /// Keeps the functions above loaded.
    library: Library,
}

fn no_library(error: libloading::Error) -> Diagnostic {
    let cause = std::error::Error::source(&error).map_or(error.to_string(), ToString::to_string);
    Diagnostic::error(
        "live::no-library",
        format!("cannot load libibumad: {cause}"),
        "install libibumad3 (Debian) or libibumad (RPM), or give a file from ibnetdiscover in \
         place of live",
    )
}

fn no_port(errno: Errno, is_root: bool) -> Diagnostic {
    let help = match errno {
        Errno::PERM | Errno::IO | Errno::ACCESS if is_root => {
            "load the module ib_umad; in a container, pass /dev/infiniband in"
        }
        Errno::PERM | Errno::IO | Errno::ACCESS => {
            "run as root, or get read and write access to /dev/infiniband/umad*; the module \
             ib_umad must be loaded"
        }
        _ => {
            "see that ibstat shows an InfiniBand port that is up, and name it with --ca and \
             --ca-port; without hardware, try hopweave lab example"
        }
    };
    let message = format!("cannot open an InfiniBand port: {}", std::io::Error::from(errno));
    Diagnostic::error("live::no-port", message, help)
}

fn no_management() -> Diagnostic {
    Diagnostic::error(
        "live::no-port",
        "this port has no subnet management",
        "name a physical InfiniBand port with --ca and --ca-port; a planarized adapter, such as \
         ConnectX-8, needs libibumad from rdma-core 56 or later",
    )
}

impl Umad {
    /// Without a name or with port 0, the library takes the first that is active.
    pub fn open(adapter: Option<&str>, number: u8) -> Result<Self, Diagnostic> {
        let no_port = |errno| no_port(errno, rustix::process::geteuid().is_root());
        let name = adapter.map(CString::new).transpose().map_err(|_| no_port(Errno::INVAL))?;
        let named = Device { name, port: number.into() };
        // SAFETY: each symbol is given its type in the library's header, a name is null or a C
        // string that outlives the call, `Pair` has the header's layout, and a null mask of
        // methods is allowed.
        unsafe {
            let library = Library::new("libibumad.so.3").map_err(no_library)?;
            macro_rules! symbol {
                ($name:literal) => {
                    *library.get($name).map_err(no_library)?
                };
            }
            let init: unsafe extern "C" fn() -> c_int = symbol!("umad_init");
            let open: unsafe extern "C" fn(*const c_char, c_int) -> c_int =
                symbol!("umad_open_port");
            let register: unsafe extern "C" fn(c_int, c_int, c_int, u8, *mut c_long) -> c_int =
                symbol!("umad_register");
            let size: unsafe extern "C" fn() -> usize = symbol!("umad_size");
            let mut umad = Self {
                descriptors: Vec::new(),
                agents: Vec::new(),
                listening: -1,
                header: 0,
                buffer: Buffer([0; _]),
                set_addr: symbol!("umad_set_addr"),
                send: symbol!("umad_send"),
                recv: symbol!("umad_recv"),
                status: symbol!("umad_status"),
                close: symbol!("umad_close_port"),
                library,
            };
            init();

            type FindPair = unsafe extern "C" fn(*const c_char, u8, *mut Pair, c_uint) -> c_int;
            let mut pair = Pair::default();
            // Older libraries lack this, and know only adapters that have one device.
            let find_pair = umad.library.get::<FindPair>("umad_get_smi_gsi_pair_by_ca_name");
            let is_paired =
                find_pair.is_ok_and(|find| find(named.name(), number, &raw mut pair, 1) == 0);
            let mut devices = pair.devices().filter(|_| is_paired).map_or(vec![named], Vec::from);
            devices.dedup();
            for device in &devices {
                let descriptor = open(device.name(), device.port);
                if descriptor < 0 {
                    return Err(no_port(Errno::from_raw_os_error(-descriptor)));
                }
                umad.descriptors.push(descriptor);
            }
            let general = umad.descriptors[devices.len() - 1];
            for (class, descriptor) in
                [(DIRECTED, umad.descriptors[0]), (PERFORMANCE, general), (ADMINISTRATION, general)]
            {
                let id = register(
                    descriptor,
                    class.into(),
                    class_version(class).into(),
                    0,
                    ptr::null_mut(),
                );
                if id >= 0 {
                    umad.agents.push(Agent { class, descriptor, id });
                } else if class == DIRECTED {
                    return Err(no_management());
                }
            }
            // The header's size is known only once a port is open.
            umad.header = size();
            if umad.header > MAX_HEADER { Err(no_port(Errno::PROTO)) } else { Ok(umad) }
        }
    }
}

impl Transport for Umad {
    fn send(
        &mut self,
        mad: &[u8; MAD],
        Envelope { lid, sl, timeout_ms, retries }: Envelope,
    ) -> bool {
        let Some(agent) = self.agents.iter().find(|agent| agent.class == mad[CLASS]) else {
            return false;
        };
        let (queue_pair, q_key) = if agent.class == DIRECTED { (0, 0) } else { (1, Q_KEY) };
        self.listening = agent.descriptor;
        self.buffer.0[..self.header].fill(0);
        self.buffer.0[self.header..][..MAD].copy_from_slice(mad);
        let buffer = self.buffer.0.as_mut_ptr().cast();
        // SAFETY: the buffer is aligned, and holds a header and one MAD.
        unsafe {
            (self.set_addr)(buffer, lid.into(), queue_pair, sl.into(), q_key);
            (self.send)(
                agent.descriptor,
                agent.id,
                buffer,
                MAD as c_int,
                timeout_ms as c_int,
                retries as c_int,
            ) >= 0
        }
    }

    fn receive(&mut self, timeout_ms: u32) -> Option<Reply<'_>> {
        let buffer = self.buffer.0.as_mut_ptr().cast();
        let mut length = MAD as c_int;
        // SAFETY: the buffer has room for a header and `length` bytes.
        let status = unsafe {
            if (self.recv)(self.listening, buffer, &raw mut length, timeout_ms as c_int) < 0 {
                return None;
            }
            (self.status)(buffer)
        };
        let mad = &self.buffer.0[self.header..][..MAD];
        Some(if status == 0 { Reply::Answer(mad) } else { Reply::TimedOut(mad) })
    }
}

impl Drop for Umad {
    fn drop(&mut self) {
        for &descriptor in &self.descriptors {
            // SAFETY: the device is open, and nothing uses it afterwards.
            unsafe { (self.close)(descriptor) };
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_planarized_adapter_is_two_devices_and_a_virtual_function_is_no_pair() {
        let name =
            |text: &str| std::array::from_fn(|at| text.as_bytes().get(at).copied().unwrap_or(0));
        let pair =
            Pair { smi_name: name("smi0"), smi_port: 2, gsi_name: name("mlx5_0"), gsi_port: 1 };
        let expected = [(c"smi0", 2), (c"mlx5_0", 1)]
            .map(|(name, port)| Device { name: Some(name.into()), port });
        assert_eq!(pair.devices(), Some(expected));
        assert_eq!(Pair { smi_name: name(""), ..pair }.devices(), None);
        assert_eq!((size_of::<Pair>(), std::mem::offset_of!(Pair, gsi_name)), (48, 24));
    }

    #[test]
    fn root_is_not_told_to_run_as_root() {
        for errno in [Errno::PERM, Errno::IO, Errno::ACCESS] {
            assert!(
                !no_port(errno, true).help.contains("root")
                    && no_port(errno, false).help.contains("root")
            );
        }
    }
}

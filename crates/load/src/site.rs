//! What a site's own files add to its cabling: names, and OpenSM's options with the files they
//! name.

use std::path::{Path, PathBuf};

use hopweave_formats::{Lines, NameMap, OpensmConf, Partitions, read_guids};
use hopweave_mad::Access;
use hopweave_model::{Classes, Diagnostic, Fabric, Guid, counted};

use crate::open;

/// What applies to every fabric of one command.
#[derive(Clone, Debug, Default)]
pub struct Site {
    /// For generators and every other random choice.
    pub seed: u64,
    /// Names in place of node descriptions.
    pub names: NameMap,
    /// OpenSM's options.
    pub conf: Option<OpensmConf>,
    /// How to reach the attached fabric.
    pub access: Access,
}

impl Site {
    /// Reads the files that are given.
    pub fn load(seed: u64, names: Option<&Path>, conf: Option<&Path>) -> Result<Self, Diagnostic> {
        let names = names.map(|path| NameMap::read(open(path)?)).transpose()?.unwrap_or_default();
        Ok(Self {
            seed,
            names,
            access: Access::default(),
            conf: conf.map(|path| OpensmConf::read(open(path)?)).transpose()?,
        })
    }

    /// Reaches the attached fabric in this way. Without a key of its own, that takes the options'
    /// `m_key`.
    pub fn with_access(self, access: &Access) -> Self {
        let of_conf = self.conf.as_ref().and_then(|conf| conf.number("m_key"));
        let m_key = of_conf.filter(|_| access.m_key == 0).unwrap_or(access.m_key);
        Self { access: Access { m_key, ..access.clone() }, ..self }
    }

    /// The file that an option names. A copy beside the options comes first, since both may have
    /// been taken from another host.
    pub fn find(conf: &OpensmConf, key: &str) -> Option<PathBuf> {
        if conf.is_in_use {
            return conf.get(key).map(PathBuf::from).filter(|path| path.is_file());
        }
        let path = Path::new(conf.get(key)?);
        let beside = |name: &Path| Path::new(&conf.file).with_file_name(name);
        let places = [path.file_name().map(|name| beside(name.as_ref())), Some(beside(path))];
        places.into_iter().flatten().find(|place| place.is_file())
    }

    /// Opens it, or warns that it is not there.
    fn named(
        conf: &OpensmConf,
        key: &str,
        warnings: &mut Vec<Diagnostic>,
    ) -> Result<Option<Lines<'static>>, Diagnostic> {
        let (Some(path), found) = (conf.get(key).map(Path::new), Self::find(conf, key)) else {
            return Ok(None);
        };
        if found.is_none() && !conf.is_in_use {
            let message = format!("{key} names {}, which is not here", path.display());
            let help = "if OpenSM has that file, put a copy beside this one";
            warnings.push(
                Diagnostic::warning("conf::missing-file", message, help)
                    .at(conf.line(key))
                    .in_file(&conf.file),
            );
        }
        found.map(|path| open(&path)).transpose()
    }

    /// The classes of a fabric's hosts. With a list of compute nodes, every other host is storage.
    /// `manager` is the subnet manager's port, where that is known.
    pub fn classes(
        conf: &OpensmConf,
        fabric: &Fabric,
        manager: Option<Guid>,
        warnings: &mut Vec<Diagnostic>,
    ) -> Result<Classes, Diagnostic> {
        let mut classes = Classes::default();
        let by_guid = fabric.by_guid();
        for (key, is_storage) in [("cn_guid_file", false), ("io_guid_file", true)] {
            let Some(lines) = Self::named(conf, key, warnings)? else { continue };
            let file = lines.name().to_owned();
            let guids = read_guids(lines)?;
            let hosts: Vec<_> = guids
                .keys()
                .filter_map(|guid| by_guid.get(guid))
                .filter(|&&end| fabric.is_host(end))
                .collect();
            if hosts.len() < guids.len() {
                let message = format!(
                    "the fabric has no host for {} of this list",
                    counted(guids.len() - hosts.len(), "GUID")
                );
                warnings.push(
                    Diagnostic::warning(
                        "conf::unknown-guid",
                        message,
                        "they are left out; list port GUIDs",
                    )
                    .in_file(file),
                );
            }
            classes.storage.resize(fabric.hosts().len(), !is_storage);
            hosts.iter().for_each(|host| classes.storage[host.index()] = is_storage);
        }
        let partitions = Self::named(conf, "partition_config_file", warnings)?
            .map(Partitions::read)
            .transpose()?;
        classes.partitions = partitions.map(|partitions| partitions.on(fabric, manager));
        Ok(classes)
    }
}

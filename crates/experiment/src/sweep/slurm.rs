//! A sweep as Slurm job arrays. Its folder and inputs must be on a file system that the nodes
//! share.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use hopweave_load::{quoted, unreadable, write_file};
use hopweave_model::{Diagnostic, counted};

use super::{Point, Sweep, run_points};

/// Slurm's default limit on an array is 1001. Beyond that, a task runs several points.
const MAX_TASKS: usize = 1000;

/// Failures of `squeue` in a row that are put down to a busy controller.
const PATIENCE: u32 = 12;

/// How to submit.
pub struct Slurm<'a> {
    /// This program, as the nodes see it.
    pub program: PathBuf,
    /// Further options for `sbatch`.
    pub options: &'a [String],
    /// How often points that failed are submitted again.
    pub retries: usize,
}

fn output(command: &mut Command) -> Result<String, Diagnostic> {
    let name = command.get_program().to_string_lossy().into_owned();
    let refuse = |why: String| {
        Diagnostic::error(
            "sweep::slurm",
            format!("{name} failed: {}", why.trim()),
            "see that Slurm works from this shell and takes these options; the same command \
             resumes the sweep",
        )
    };
    let output = command.output().map_err(|error| refuse(error.to_string()))?;
    let [out, err] =
        [output.stdout, output.stderr].map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
    if output.status.success() { Ok(out) } else { Err(refuse(err)) }
}

/// Runs one task's share of the points in a list.
pub fn run_task(list: &Path, task: usize) -> Result<(), Diagnostic> {
    let read = fs::read(list).and_then(|bytes| Ok(serde_json::from_slice::<Vec<Point>>(&bytes)?));
    let points = read.map_err(|error| unreadable(list, &error))?;
    let own = points.iter().skip(task).step_by(MAX_TASKS);
    run_points(&Vec::from_iter(own.filter(|point| point.result().is_none())), &|| {})
}

impl Sweep {
    /// Names this folder's jobs, so that a sweep that is started again finds those still queued.
    fn job_name(&self) -> String {
        format!(
            "hopweave-{}",
            &blake3::hash(self.folder.as_os_str().as_encoded_bytes()).to_hex()[..12]
        )
    }

    fn wait_for_jobs(&self, progress: &dyn Fn(usize)) -> Result<(), Diagnostic> {
        let mut failures = 0;
        for polls in 1_u64.. {
            let arguments = ["--noheader", "--format=%A", "--name", &self.job_name()];
            match output(hopweave_leases::squeue().args(arguments)) {
                Ok(jobs) if jobs.trim().is_empty() => break,
                Err(error) if polls == 1 || failures == PATIENCE => return Err(error),
                queued => failures = if queued.is_ok() { 0 } else { failures + 1 },
            }
            progress(self.points.iter().filter(|point| !point.file.exists()).count());
            std::thread::sleep(Duration::from_millis(250 * polls.min(40)));
        }
        Ok(())
    }

    fn submit(&self, slurm: &Slurm, points: &[&Point]) -> Result<(), Diagnostic> {
        let folder = self.folder.join("slurm");
        let list = folder.join("points.json");
        let script = folder.join("task.sh");
        write_file(&list, |out| Ok(serde_json::to_writer(out, points)?))?;
        write_file(&script, |out| {
            let task = format!(
                "{} sweep-task {} \"$SLURM_ARRAY_TASK_ID\"",
                quoted(&slurm.program),
                quoted(&list)
            );
            writeln!(out, "#!/bin/sh\nexec {task} --threads \"${{SLURM_CPUS_PER_TASK:-1}}\"")
        })?;
        let mut sbatch = Command::new("sbatch");
        sbatch.current_dir(&folder).arg("--output=%A_%a.log").args(slurm.options);
        sbatch.args([
            format!("--job-name={}", self.job_name()),
            format!("--array=0-{}", points.len().min(MAX_TASKS) - 1),
        ]);
        output(sbatch.arg(&script)).map(drop)
    }

    /// Submits the missing points and waits for them. `progress` is told how many are left.
    pub fn run_on(&self, slurm: &Slurm, progress: &dyn Fn(usize)) -> Result<(), Diagnostic> {
        for round in 0.. {
            self.wait_for_jobs(progress)?;
            let missing = self.missing();
            if missing.is_empty() {
                break;
            } else if round > slurm.retries {
                let message = format!(
                    "{} failed {}, such as {}",
                    counted(missing.len(), "point"),
                    counted(round, "time"),
                    missing[0].place.join(", ")
                );
                let help = format!(
                    "the logs in {} say why; the same command tries them again",
                    self.folder.join("slurm").display()
                );
                return Err(Diagnostic::error("sweep::failed", message, help));
            }
            self.submit(slurm, &missing)?;
        }
        Ok(())
    }
}

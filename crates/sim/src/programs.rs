//! Runs the ranks of programs on their hosts.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use hopweave_model::Time;
use hopweave_traffic::{Action, Process, Program, Signal, Work};

use crate::endpoints::Timer;
use crate::event::Scheduler;
use crate::layout::Place;
use crate::queues::Packet;
use crate::shard::Shard;
use crate::stream::Stream;

impl<'a, S: Scheduler> Shard<'a, S> {
    pub fn add_rank(&mut self, (job, program): (u16, &'a Program), rank: u32, place: Place) {
        self.programs.timers.resize(self.hosts.ids.len(), BinaryHeap::new());
        self.programs.processes.insert((job, rank), Process::new(program, rank as usize));
        self.programs.ranks.insert((job, self.ports[place.port as usize].far), rank);
        let start = self.setup.jobs[usize::from(job)].start;
        self.set_timer(place.cell, place.port as usize, (start, job, rank, Signal::Start));
    }

    fn set_timer(&mut self, cell: u32, port: usize, timer: Timer) {
        self.programs.timers[self.ports[port].far as usize].push(Reverse(timer));
        self.wake(cell, port, timer.0);
    }

    /// Tells the ranks on the host with this port what is due, and queues what they send.
    pub fn run_programs(&mut self, cell: u32, port: usize, now: Time) {
        let setup = self.setup;
        let number = self.ports[port].far as usize;
        let host = self.hosts.ids[number];
        while let Some(&Reverse((time, job, rank, signal))) = self.programs.timers[number].peek() {
            let programs = &mut self.programs;
            if time > now {
                return self.wake(cell, port, time);
            }
            programs.timers[number].pop();
            let process = programs.processes.get_mut(&(job, rank)).expect("its host is here");
            process.on(signal, now, &mut programs.actions);
            programs.progress += 1;
            let mut actions = std::mem::take(&mut programs.actions);
            for action in actions.drain(..) {
                let programs = &mut self.programs;
                let timers = &mut programs.timers[number];
                let ranks = &setup.jobs[usize::from(job)].ranks;
                match action {
                    Action::Compute(until, number) => {
                        timers.push(Reverse((until, job, rank, Signal::Computed(number))))
                    }
                    Action::Send { to, number, .. } if ranks[to] == host => {
                        timers.push(Reverse((now, job, rank, Signal::Sent(number))));
                        timers.push(Reverse((now, job, to as u32, Signal::Received(number))));
                    }
                    Action::Send { to, bytes: left, number: sequence } => {
                        let to = ranks[to];
                        let flow = programs.first_flows[usize::from(job)] + rank;
                        if let Some(link) = setup.settings.nvlink_between(host, to) {
                            let done =
                                self.send_within(link, [host, to], (flow, sequence), left, now);
                            let timer = (done, job, rank, Signal::Sent(sequence));
                            self.programs.timers[number].push(Reverse(timer));
                            continue;
                        }
                        let sl = setup.sl(job, 0, host, to);
                        // After every offered flow of the same instant.
                        let order = (1 << 32) + programs.progress;
                        let stream = Stream {
                            created: now,
                            order,
                            left,
                            to,
                            sl,
                            job,
                            copies: 1,
                            flow,
                            sequence,
                            packets: 0,
                            source: None,
                            maker: None,
                        };
                        self.hosts.queues[number * self.hosts.queues_each + setup.queue(host, sl)]
                            .push(stream);
                        programs.progress += 1;
                    }
                }
            }
            self.programs.actions = actions;
        }
    }

    /// The last packet of a message will have left at this time.
    pub fn note_sent(&mut self, cell: u32, port: usize, time: Time, job: u16, packet: &Packet) {
        let rank = packet.flow - self.programs.first_flows[usize::from(job)];
        self.set_timer(cell, port, (time, job, rank, Signal::Sent(packet.sequence)));
    }

    /// This much of a message will have reached the host with this port at this time.
    #[inline(never)]
    pub fn land_in_program(
        &mut self,
        cell: u32,
        port: usize,
        time: Time,
        packet: &Packet,
        payload: u64,
    ) {
        let Packet { flow, sequence, .. } = *packet;
        let programs = &mut self.programs;
        let (job, _) = programs.job_of(flow);
        let Work::Program(program) = &self.setup.jobs[usize::from(job)].work else {
            unreachable!("the packet is of a program")
        };
        let rank = program
            .receiver(sequence)
            .map_or_else(|| programs.ranks[&(job, self.ports[port].far)], |rank| rank as u32);
        let process =
            programs.processes.get_mut(&(job, rank)).expect("the packet has reached its host");
        programs.progress += 1;
        if process.takes(sequence, payload) {
            self.set_timer(cell, port, (time, job, rank, Signal::Received(sequence)));
        }
    }
}

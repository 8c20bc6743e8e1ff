//! The `cc_*` options of `opensm.conf`.

use hopweave_model::{CongestionControl, Diagnostic, VictimMask, listed};

use crate::OpensmConf;

/// The bits of a switch's control map that make its mask, threshold and marking rate valid.
const MASK: u64 = 1;
const THRESHOLD: u64 = 4;
const RATE: u64 = 16;

impl OpensmConf {
    /// The congestion control, if that is on. What the file leaves unset stays as in `usual`.
    pub fn congestion_control(
        &self,
        mut usual: CongestionControl,
    ) -> Result<Option<CongestionControl>, Diagnostic> {
        if !self.is_on("congestion_control") {
            return Ok(None);
        }
        let refuse = |key: &str, help: &str| {
            Diagnostic::error("conf::cc", format!("{key} is not valid"), help)
                .at(self.line(key))
                .in_file(&self.file)
        };
        let number = |key: &str, most: u64, usual: u64| {
            Some(self.number(key).unwrap_or(usual))
                .filter(|&number| number <= most)
                .ok_or_else(|| refuse(key, &format!("give a number from 0 to {most}")))
        };
        let valid =
            number("cc_sw_cong_setting_control_map", u32::MAX.into(), MASK | THRESHOLD | RATE)?;
        let key = "cc_sw_cong_setting_victim_mask";
        if let Some(text) = self.get(key).filter(|_| valid & MASK != 0) {
            usual.victim_mask = VictimMask::parse(text).map_err(|help| refuse(key, help))?;
        }
        if valid & THRESHOLD != 0 {
            usual.threshold =
                number("cc_sw_cong_setting_threshold", 15, usual.threshold.into())? as u8;
            usual.packet_size =
                number("cc_sw_cong_setting_packet_size", 255, usual.packet_size.into())? as u8;
        }
        if valid & RATE != 0 {
            usual.marking_rate =
                number("cc_sw_cong_setting_marking_rate", 0xFFFF, usual.marking_rate.into())?
                    as u16;
        }
        usual.per_sl = number("cc_ca_cong_setting_port_control", 0xFFFF, 0)? & 1 == 1;
        let sls = number("cc_ca_cong_setting_control_map", 0xFFFF, 0xFFFF)?;
        for (sl, reaction) in usual.reactions.iter_mut().enumerate() {
            let of = |name, most, usual: u16| {
                number(&format!("cc_ca_cong_setting_ccti_{name} {sl}"), most, usual.into())
            };
            reaction.timer = of("timer", 0xFFFF, reaction.timer)? as u16;
            // An SL that is not configured does not react.
            reaction.increase =
                of("increase", 255, reaction.increase.into())? as u8 * (sls >> sl & 1) as u8;
            reaction.min = of("min", 255, reaction.min.into())? as u8 * (sls >> sl & 1) as u8;
        }
        if let Some(text) = self.get("cc_cct") {
            usual.table =
                CongestionControl::parse_table(text).map_err(|help| refuse("cc_cct", help))?;
        }
        Ok(Some(usual))
    }
}

/// The options, spelt as `opensm -c` writes them.
pub fn congestion_options(settings: &CongestionControl) -> String {
    let CongestionControl {
        threshold,
        marking_rate,
        packet_size,
        victim_mask,
        per_sl,
        reactions,
        table,
    } = settings;
    let mut text = format!(
        "congestion_control TRUE\ncc_sw_cong_setting_control_map \
         0x{:X}\ncc_sw_cong_setting_victim_mask {victim_mask}\ncc_sw_cong_setting_threshold \
         0x{threshold:02X}\ncc_sw_cong_setting_packet_size \
         {packet_size}\ncc_sw_cong_setting_marking_rate \
         {marking_rate}\ncc_ca_cong_setting_port_control 0x{:04X}\ncc_ca_cong_setting_control_map \
         0xFFFF\n",
        MASK | THRESHOLD | RATE,
        u8::from(*per_sl)
    );
    for (sl, reaction) in reactions.iter().enumerate() {
        for (name, value) in [
            ("timer", reaction.timer),
            ("increase", reaction.increase.into()),
            ("min", reaction.min.into()),
        ] {
            text += &format!("cc_ca_cong_setting_ccti_{name} {sl} {value}\n");
        }
    }
    text + &format!(
        "cc_cct {}\n",
        listed(table.iter().map(|(shift, times)| format!("{shift}:{times}")), usize::MAX)
            .replace(' ', "")
    )
}

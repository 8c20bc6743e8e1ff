//! The keys of `opensm.conf`, by the way in which OpenSM 3.3.23 reads their values.

/// How a value is read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    /// `TRUE`, or else false.
    Flag,
    /// A number of this many bits. OpenSM passes over a line that has anything else.
    Number(u32),
    /// Anything.
    Text,
}

const FLAGS: &str = "accum_log_file allow_both_pkeys avoid_throttled_links babbling_port_policy \
     congestion_control connect_roots consolidate_ipv6_snm_req daemon disable_multicast \
     do_mesh_analysis drop_event_subscriptions enable_quirks exit_on_fatal force_heavy_sweep \
     force_log_flush fsync_high_avail_files guid_routing_order_no_scatter honor_guid2lid_file \
     ignore_other_sm ipoib_mcgroup_creation_validation keep_pkey_indexes lmc_esp0 m_key_lookup \
     mcgroup_join_validation no_clients_rereg no_partition_enforcement nue_include_switches \
     perfmgr perfmgr_ignore_cas perfmgr_log_errors perfmgr_query_cpi perfmgr_redir \
     perfmgr_rm_nodes perfmgr_xmit_wait_log port_profile_switch_nodes port_shifting qos \
     quasi_ftree_indexing reassign_lids sa_db_dump single_thread sm_inactive \
     suppress_sl2vl_mad_status_errors sweep_on_trap use_mfttop use_optimized_slvl \
     use_original_extended_sa_rates_only use_ucast_cache";

const BYTES: &str = "cc_sw_cong_setting_credit_starvation_threshold cc_sw_cong_setting_packet_size \
     cc_sw_cong_setting_threshold cc_ca_cong_setting_ccti_increase cc_ca_cong_setting_ccti_min \
     cc_ca_cong_setting_trigger_threshold fdr10 force_link_speed force_link_speed_ext \
     force_link_width head_of_queue_lifetime lash_start_vl leaf_head_of_queue_lifetime \
     leaf_vl_stall_count lmc local_phy_errors_threshold log_flags m_key_protection_level \
     max_op_vls nue_max_num_vls overrun_errors_threshold packet_life_time sm_assigned_guid \
     sm_priority sm_sl subnet_timeout vl_stall_count";

const SHORTS: &str = "ar_sl_mask cc_ca_cong_setting_ccti_timer cc_ca_cong_setting_control_map \
                      cc_ca_cong_setting_port_control cc_sw_cong_setting_marking_rate \
                      console_port m_key_lease_period max_reverse_hops perfmgr_sweep_time_s";

const WORDS: &str = "cc_max_outstanding_mads cc_sw_cong_setting_control_map log_max_size \
                     long_transaction_timeout max_msg_fifo_timeout max_smps_timeout max_wire_smps \
                     max_wire_smps2 perfmgr_max_outstanding_queries perfmgr_xmit_wait_threshold \
                     polling_retry_number qos_max_vls scatter_ports sminfo_polling_timeout \
                     sweep_interval transaction_retries transaction_timeout";

const LONGS: &str = "cc_key guid m_key sa_key sm_key subnet_prefix";

const TEXTS: &str = "cc_cct cc_sw_cong_setting_credit_mask \
     cc_sw_cong_setting_credit_starvation_return_delay \
     cc_sw_cong_setting_victim_mask cn_guid_file console dimn_ports_file dump_files_dir \
     event_db_dump_file event_plugin_name event_plugin_options guid_routing_order_file \
     hop_weights_file ids_guid_file io_guid_file lfts_file lid_matrix_dump_file log_file \
     log_prefix node_name_map_name part_enforce partition_config_file per_module_logging_file \
     port_prof_ignore_file port_search_ordering_file prefix_routes_file qos_high_limit \
     qos_policy_file qos_sl2vl qos_vlarb_high qos_vlarb_low root_guid_file routing_engine \
     sa_db_file torus_config";

const KINDS: [(&str, Kind); 6] = [
    (FLAGS, Kind::Flag),
    (BYTES, Kind::Number(8)),
    (SHORTS, Kind::Number(16)),
    (WORDS, Kind::Number(32)),
    (LONGS, Kind::Number(64)),
    (TEXTS, Kind::Text),
];

/// The QoS keys that come again for each class of port, as in `qos_swe_sl2vl`.
const PER_CLASS: [&str; 5] = ["max_vls", "high_limit", "vlarb_high", "vlarb_low", "sl2vl"];
const CLASSES: [&str; 4] = ["ca", "sw0", "swe", "rtr"];

static KEYS: std::sync::LazyLock<std::collections::BTreeMap<String, Kind>> =
    std::sync::LazyLock::new(|| {
        let mut keys = std::collections::BTreeMap::new();
        for (names, kind) in KINDS {
            keys.extend(names.split_whitespace().map(|name| (name.to_owned(), kind)));
        }
        for name in PER_CLASS {
            let kind = keys[&format!("qos_{name}")];
            keys.extend(CLASSES.map(|class| (format!("qos_{class}_{name}"), kind)));
        }
        keys
    });

/// The kind of a key that OpenSM knows.
pub(super) fn kind(key: &str) -> Option<Kind> {
    KEYS.get(key).copied()
}

/// The key that was probably meant by one that OpenSM does not know.
pub(super) fn meant_by(key: &str) -> Option<&'static str> {
    let plain = key.to_lowercase().replace('-', "_");
    let plain =
        plain.split(['=', ':']).next()?.trim_start_matches(|c: char| !c.is_ascii_alphabetic());
    // NVIDIA's OpenSM has keys of its own, which often differ from upstream's by a last digit.
    let is_slip = |known: &str| {
        known.len() >= 8
            && known.len().abs_diff(plain.len()) <= 1
            && strsim::damerau_levenshtein(known, plain) == 1
            && plain.trim_end_matches(|c: char| c.is_ascii_digit()) != known
    };
    let known = || KEYS.keys().map(String::as_str);
    known().find(|&known| known == plain).or_else(|| known().find(|known| is_slip(known)))
}

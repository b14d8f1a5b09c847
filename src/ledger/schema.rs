//! The tables that `migrations/` creates.

diesel::table! {
    rowcall_version (version) {
        version -> Integer,
    }
}

diesel::table! {
    rowcall_lease (first_id) {
        first_id -> BigInt,
        trigger_name -> Text,
        slot -> Nullable<Integer>,
        token -> Text,
        expires_at -> BigInt,
        source -> Text,
        state -> Text,
        verdict -> Text,
        row_count -> BigInt,
        handed_over -> Bool,
        tries -> Integer,
    }
}

diesel::table! {
    rowcall_lease_part (first_id, part) {
        first_id -> BigInt,
        part -> Integer,
        verdict -> Text,
        data -> Binary,
    }
}

diesel::table! {
    rowcall_trigger (name) {
        name -> Text,
        created_at -> BigInt,
        paused -> Bool,
        called_at -> BigInt,
        failures -> Integer,
        retry_at -> BigInt,
        successes -> BigInt,
        #[sql_name = "has_suspects"]
        has_set_aside -> Bool,
        waiting_since -> Nullable<BigInt>,
        last_firing_at -> Nullable<BigInt>,
        last_outcome -> Nullable<Text>,
        last_success_at -> Nullable<BigInt>,
        last_error -> Nullable<Text>,
        last_error_at -> Nullable<BigInt>,
        trouble -> Nullable<Text>,
        trouble_since -> Nullable<BigInt>,
    }
}

diesel::table! {
    rowcall_set_aside (trigger_name, serial) {
        trigger_name -> Text,
        serial -> BigInt,
        item -> Binary,
        waits_for -> Text,
        failures -> Integer,
        attempts -> Integer,
        successes_before -> BigInt,
        successes_seen -> BigInt,
        since -> BigInt,
        due_at -> BigInt,
        error -> Text,
        sent_as -> Text,
    }
}

diesel::table! {
    rowcall_lane (trigger_name, lane, serial) {
        trigger_name -> Text,
        lane -> Text,
        serial -> BigInt,
    }
}

diesel::table! {
    rowcall_counter (trigger_name) {
        trigger_name -> Text,
        last_serial -> BigInt,
        rate_at -> BigInt,
    }
}

diesel::table! {
    rowcall_subject (trigger_name) {
        trigger_name -> Text,
        table_digest -> Text,
        description -> Text,
    }
}

diesel::table! {
    /// Only in a ledger before format 3, which commands that change nothing read as it is.
    rowcall_suspect (trigger_name, key_digest) {
        trigger_name -> Text,
        key_digest -> Text,
        item -> Binary,
        failures -> Integer,
        attempts -> Integer,
        successes_before -> BigInt,
        successes_seen -> BigInt,
        since -> BigInt,
        due_at -> BigInt,
        parked -> Bool,
        error -> Text,
    }
}

diesel::table! {
    rowcall_position (trigger_name, part) {
        trigger_name -> Text,
        part -> BigInt,
        data -> Binary,
    }
}

diesel::table! {
    rowcall_firing (id) {
        id -> Text,
        trigger_name -> Text,
        ended_at -> BigInt,
        milliseconds -> BigInt,
        outcome -> Text,
        inserts -> BigInt,
        updates -> BigInt,
        deletes -> BigInt,
        bytes -> BigInt,
        attempt -> Integer,
        reason -> Text,
        output -> Text,
    }
}

diesel::table! {
    rowcall_firing_keys (firing_id, part) {
        firing_id -> Text,
        part -> Integer,
        trigger_name -> Text,
        data -> Binary,
    }
}

diesel::table! {
    rowcall_runner (id) {
        id -> Text,
        host -> Text,
        triggers -> Text,
        expires_at -> BigInt,
    }
}

diesel::table! {
    rowcall_diagnosis (trigger_name) {
        trigger_name -> Text,
        capture -> Nullable<Text>,
        verified_at -> Nullable<BigInt>,
        problem -> Nullable<Text>,
        problem_since -> Nullable<BigInt>,
        warnings -> Text,
    }
}

diesel::table! {
    rowcall_gap (trigger_name, id) {
        trigger_name -> Text,
        id -> Text,
        began_at -> Nullable<BigInt>,
        ended_at -> Nullable<BigInt>,
        cause -> Text,
    }
}

diesel::table! {
    rowcall_timer (trigger_name) {
        trigger_name -> Text,
        paused_until -> Nullable<BigInt>,
        schedule -> Text,
        scheduled_through -> BigInt,
        run_by -> Text,
    }
}

diesel::table! {
    rowcall_underway (firing_id) {
        firing_id -> Text,
        trigger_name -> Text,
        lease_token -> Text,
        runner -> Text,
        process_id -> Nullable<BigInt>,
        began_at -> BigInt,
        stalls_at -> BigInt,
        row_keys -> Text,
        is_interrupted -> Bool,
    }
}

diesel::table! {
    rowcall_lock (trigger_name) {
        trigger_name -> Text,
        since -> BigInt,
        expires_at -> BigInt,
        cause -> Text,
        row_keys -> Text,
    }
}

diesel::table! {
    rowcall_discard (id) {
        id -> Text,
        trigger_name -> Text,
        row_key -> Text,
        expires_at -> BigInt,
        stage -> Text,
        error -> Nullable<Text>,
    }
}

diesel::table! {
    rowcall_tried (trigger_name) {
        trigger_name -> Text,
        digests -> Binary,
    }
}

diesel::table! {
    rowcall_told (trigger_name) {
        trigger_name -> Text,
        revision -> BigInt,
        problems -> Text,
        parked_at -> BigInt,
        silence_at -> BigInt,
        gaps -> BigInt,
    }
}

diesel::table! {
    rowcall_alert (channel, id) {
        id -> Text,
        channel -> Text,
        body -> Text,
        made_at -> BigInt,
        due_at -> BigInt,
        error -> Nullable<Text>,
    }
}

diesel::table! {
    rowcall_note (trigger_name, name) {
        trigger_name -> Text,
        name -> Text,
        data -> Binary,
    }
}

diesel::table! {
    rowcall_journal (trigger_name) {
        trigger_name -> Text,
        id -> Text,
        last_number -> BigInt,
        expired_number -> BigInt,
        written_bytes -> BigInt,
        expired_bytes -> BigInt,
    }
}

diesel::table! {
    rowcall_journal_page (trigger_name, last_number, part) {
        trigger_name -> Text,
        last_number -> BigInt,
        part -> Integer,
        parts -> Integer,
        first_number -> BigInt,
        written_at -> BigInt,
        bytes_through -> BigInt,
        data -> Binary,
    }
}

//! The fixtures are what released agents and scalers send. They are never edited; a release adds a folder.

use proptest::prelude::*;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use slipway_join::{BootFile, JoinReply, JoinRequest, Refusal, Report, ReportReply, capability, text};

use crate::{JOIN_REPLY, full_worker, seeded};

const BOOT_FILE: &str = include_str!("../fixtures/0.1.0/boot.json");
const JOIN_REQUEST: &str = include_str!("../fixtures/0.1.0/join-request.json");
const REPORT: &str = include_str!("../fixtures/0.1.0/report.json");

/// Whether everything in `old` is also in `new`, which may have grown.
fn contains(new: &Value, old: &Value) -> bool {
    match (new, old) {
        (Value::Object(_), Value::Object(old)) => old.iter().all(|(key, value)| contains(&new[key], value)),
        (Value::Array(new), Value::Array(old)) => {
            new.len() == old.len() && new.iter().zip(old).all(|(new, old)| contains(new, old))
        }
        _ => new == old,
    }
}

fn assert_survives<T: Serialize + DeserializeOwned>(fixture: &str) {
    let old: Value = serde_json::from_str(fixture).unwrap();
    let mut from_the_future = old.clone();
    from_the_future["addedLater"] = json!({ "any": ["thing"] });
    let written = json!(serde_json::from_value::<T>(from_the_future).unwrap());
    assert!(contains(&written, &old), "{written:#} has lost something of {old:#}");
}

#[test]
fn every_released_format_is_still_read_and_written_whatever_is_added_to_it() {
    assert_survives::<BootFile>(BOOT_FILE);
    assert_survives::<JoinRequest>(JOIN_REQUEST);
    assert_survives::<JoinReply>(JOIN_REPLY);
    assert_survives::<Report>(REPORT);
    assert_survives::<ReportReply>(include_str!("../fixtures/0.1.0/report-reply.json"));
    assert_survives::<Refusal>(include_str!("../fixtures/0.1.0/refusal.json"));
}

#[test]
fn a_released_agent_and_todays_have_every_capability_that_released_settings_need() {
    let released = serde_json::from_str::<JoinRequest>(JOIN_REQUEST).unwrap().capabilities;
    let needs = [full_worker().needs(), BootFile::parse(BOOT_FILE.as_bytes()).unwrap().needs()].concat();
    assert_eq!(needs.len(), 10);
    for need in needs {
        assert!(released.iter().any(|offered| offered == need) && capability::ALL.contains(&need), "{need}");
    }
}

#[test]
fn debug_output_shows_no_secret() {
    let request: JoinRequest = serde_json::from_str(JOIN_REQUEST).unwrap();
    let shown = format!("{:?} {request:?} {:?}", full_worker(), BootFile::parse(BOOT_FILE.as_bytes()));
    for secret in [
        request.caller.ticket.expose(),
        request.caller.nonce.expose(),
        "0123456789abcdef",
        "hunter2",
        "tskey",
    ] {
        assert!(!shown.contains(secret), "{secret}");
    }
}

fn refusal_of(change: impl FnOnce(&mut Value)) -> String {
    let mut file: Value = serde_json::from_str(BOOT_FILE).unwrap();
    change(&mut file);
    BootFile::parse(file.to_string().as_bytes()).unwrap_err().to_string()
}

#[test]
fn a_bad_boot_file_is_refused_with_the_cause() {
    assert!(refusal_of(|file| *file = json!({ "version": 2 })).contains("reads version 1, not 2"));
    assert!(refusal_of(|file| file["scalers"] = json!(["http://10.0.0.2"])).contains("https://HOST:PORT"));
    assert!(refusal_of(|file| file["scalers"] = json!([])).contains("at least one"));
    assert!(
        refusal_of(|file| file["privateNetwork"]["interfaceName"] = json!("a\nb")).contains("interface name")
    );
    assert!(refusal_of(|file| file["machine"] = json!("m".repeat(BootFile::MAX_BYTES))).contains("is over"));
    assert!(
        refusal_of(|file| drop(file.as_object_mut().unwrap().remove("ca"))).contains("missing field `ca`")
    );
}

#[test]
fn a_misplaced_secret_is_not_quoted_in_the_error() {
    let refusal = refusal_of(|file| file["timeoutSeconds"] = json!("hunter2, expected hunter3"));
    assert!(refusal.contains("expected u64") && !refusal.contains("hunter"), "{refusal}");
}

#[test]
fn deep_nesting_does_not_overflow_the_stack() {
    let nested = format!("{}{}", "[".repeat(30_000), "]".repeat(30_000));
    assert!(BootFile::parse(format!(r#"{{"version": 1, "unknown": {nested}}}"#).as_bytes()).is_err());
    let reply = JOIN_REPLY.replace(r#""debug": true"#, &format!(r#""debug": {nested}"#));
    assert!(serde_json::from_str::<JoinReply>(&reply).is_err());
}

#[test]
fn a_byte_order_mark_changes_nothing() {
    assert_eq!(
        BootFile::parse(format!("\u{feff}{BOOT_FILE}").as_bytes()),
        BootFile::parse(BOOT_FILE.as_bytes())
    );
}

/// A fixture with a stretch of it replaced.
fn damaged(fixture: &'static str) -> impl Strategy<Value = Vec<u8>> {
    let filler =
        prop_oneof![any::<Vec<u8>>(), r#"["\\{}\[\],:a-z0-9/.%é-]{0,6}"#.prop_map(String::into_bytes)];
    (0..fixture.len(), 0..8usize, filler).prop_map(|(start, length, filler)| {
        let mut bytes = fixture.as_bytes().to_vec();
        bytes.splice(start..fixture.len().min(start + length), filler);
        bytes
    })
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn a_damaged_boot_file_is_refused_in_one_line_or_reads_back_the_same(bytes in damaged(BOOT_FILE)) {
        match BootFile::parse(&bytes) {
            Ok(file) => prop_assert_eq!(BootFile::parse(&serde_json::to_vec(&file).unwrap()), Ok(file)),
            Err(error) => prop_assert!(!error.to_string().contains(char::is_control)),
        }
    }

    #[test]
    fn a_damaged_request_is_refused_in_one_line(request in damaged(JOIN_REQUEST), report in damaged(REPORT)) {
        let errors = [serde_json::from_slice::<JoinRequest>(&request).err(), serde_json::from_slice::<Report>(&report).err()];
        for error in errors.iter().flatten() {
            prop_assert!(!text::json_problem(error).contains(char::is_control));
        }
    }

    #[test]
    fn a_damaged_reply_never_writes_outside_the_root(bytes in damaged(JOIN_REPLY)) {
        let addresses = crate::workers::addresses();
        let installation = serde_json::from_slice::<JoinReply>(&bytes)
            .ok()
            .and_then(|reply| reply.worker.installation(crate::workers::VERSION, &addresses).ok());
        for file in installation.iter().flat_map(|installation| &installation.files) {
            prop_assert!(file.path.starts_with('/') && !file.path.split('/').any(|part| part == ".."));
        }
    }
}

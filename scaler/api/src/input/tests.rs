use std::collections::BTreeMap;
use std::io::Write;
use std::path::Path;

use anyhow::Result;
use k8s_openapi::api::core::v1::ResourceRequirements;
use proptest::prelude::*;
use serde::Deserialize;
use serde_json::json;

use super::syntax::documents;
use super::{Decoded, base64, decode, document, gunzip, read_objects, read_text};

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Sample {
    image_id: Option<String>,
    count: u32,
    public: bool,
    labels: BTreeMap<String, String>,
    inner: Option<Vec<Sample>>,
}

fn sample(text: &str) -> Result<Decoded<Sample>> {
    decode(document(text)?)
}

fn refusal(text: &str) -> String {
    format!("{:#}", sample(text).unwrap_err())
}

#[test]
fn every_spelling_of_a_file_gives_the_same_value() {
    let clean = Sample {
        image_id: Some("42".into()),
        count: 3,
        labels: [("Spot".into(), "no".into()), ("url".into(), "a//b#c".into())].into(),
        ..Sample::default()
    };
    for text in [
        r#"{"imageId":"42","count":3,"labels":{"Spot":"no","url":"a//b#c"}}"#,
        "\u{feff}// pools\r\n{\r\n\t\"IMAGEID\": 42, /* id */\r\n\t\"Count\": \"3\", # three\r\n\"inner\": null,\
         \"labels\": {\"Spot\": \"no\", \"url\": \"a//b#c\",},\r\n}\r\n",
        "---\r\nimageID: 42\r\ncount: 3\r\npublic: off\r\ninner: ''\r\nlabels:\r\n  Spot: no\r\n  url: a//b#c\r\n---\r\n",
        "{imageId: 42, count: 3, public: ~, labels: {Spot: no, url: a//b#c}}",
        "imageId: 42\n<<: {count: 3}\nlabels: {Spot: no, url: 'a//b#c'}",
    ] {
        let read = sample(text).unwrap();
        assert_eq!((&read.value, read.unknown_keys), (&clean, vec![]), "{text}");
    }
}

#[test]
fn unknown_keys_are_listed_with_their_paths() {
    assert_eq!(sample("inner: [{}, {'taints:': []}]").unwrap().unknown_keys, ["inner.1.taints:"]);
}

#[test]
fn an_ambiguous_or_wrong_value_is_refused_by_name() {
    for (text, expected) in [
        ("inner: [{count: many}]", r#"inner[0].count: expected a number, found "many""#),
        ("labels: {version: 1.10}", "labels.version: expected text, found the number 1.1; put it in quotes"),
        ("count: 1\nCOUNT: 2", "count is given twice"),
        (r#"{"count": 1, "count": 2}"#, r#"the key "count" has two different values at line 1"#),
        ("count: 1\ncount: 2", "line 2"),
        ("{\n\"count\": 1\n\"public\": true}", "line 3"),
        ("# nothing", "it is empty"),
    ] {
        assert!(refusal(text).contains(expected), "{text}: {}", refusal(text));
    }
}

#[test]
fn errors_quote_no_token() {
    let token = "K10abcdef::server:0123456789abcdef";
    for text in
        [format!("labels: {token}"), format!("imageId: {token}\n  count: : ["), format!("count: {token}")]
    {
        assert!(!refusal(&text).contains("0123456789"), "{}", refusal(&text));
    }
}

#[test]
fn quantities_need_no_quotes() {
    let read = decode::<ResourceRequirements>(json!({"requests": {"cpu": 0.5, "pods": 2}})).unwrap();
    assert_eq!(json!(read.value), json!({"requests": {"cpu": "0.5", "pods": "2"}}));
}

#[test]
fn lists_are_opened_and_utf16_is_read() {
    let text = "kind: List\nitems: [{kind: Pod}, {kind: Node}]\n---\n---\nkind: Größe\n";
    let mut file = tempfile::NamedTempFile::new().unwrap();
    file.write_all(&format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>())
        .unwrap();
    assert_eq!(
        read_objects(file.path()).unwrap(),
        ["Pod", "Node", "Größe"].map(|kind| json!({"kind": kind}))
    );
}

#[test]
fn base64_may_be_wrapped_unpadded_or_url_safe() {
    for text in ["Pz8/Pw==", "Pz8/\r\nPw==\n", "Pz8/Pw", " Pz8_ Pw "] {
        assert_eq!(base64(text).unwrap(), b"????", "{text:?}");
    }
    assert!(base64("#!/bin/sh").is_err());
}

#[test]
fn bombs_are_refused() {
    let levels =
        (1..12).map(|level| format!("a{level}: &a{level} [{}]\n", format!("*a{},", level - 1).repeat(9)));
    let aliases = format!("a0: &a0 [x]\n{}", levels.collect::<String>());
    let nested = |levels| format!("{}{}", "[".repeat(levels), "]".repeat(levels));
    for bomb in [aliases, nested(65), nested(100_000), "- ".repeat(100_000)] {
        assert!(documents(&bomb).is_err());
    }

    let mut zeros = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    zeros.write_all(&[0; (1 << 20) + 1]).unwrap();
    let error = gunzip(zeros.finish().unwrap(), 1 << 20).unwrap_err();
    assert!(format!("{error:#}").contains("limit of 1 MiB"));
}

#[test]
fn an_endless_file_is_refused() {
    assert!(format!("{:#}", read_text(Path::new("/dev/zero")).unwrap_err()).contains("limit of 64 MiB"));
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn any_text_survives_being_written_as_commented_json(text in r#"[\[\]{}:,"'/*#&!|\\\n a1é-]{0,40}"#) {
        // As a file of its own it may be refused, but must not panic.
        let _ = sample(&text);
        let file = format!("/* */ {{\"labels\": {{\"a\": {},}}}} // end", json!(text));
        prop_assert_eq!(&sample(&file).unwrap().value.labels["a"], &text);
    }
}

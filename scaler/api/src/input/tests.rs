use std::collections::BTreeMap;
use std::io::Write;
use std::path::Path;

use anyhow::Result;
use k8s_openapi::api::core::v1::ResourceRequirements;
use proptest::prelude::*;
use serde::Deserialize;
use serde_json::json;

use super::syntax::documents;
use super::{Decoded, Objects, base64, decode, document, gunzip, read_objects, read_text};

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
        "imageId: 42\ncount: 3.0\ncount: 3.0\npublic: N\n\u{feff}labels: {Spot: no, url: 'a//b#c'}",
        &format!("imageId: 42\ncount: 3\nlabels:\n{}  Spot: no\n  url: a//b#c", "  # off\n".repeat(100)),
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
        ("count:\u{a0}1\npublic: true", "line 1 has a no-break space"),
        ("# nothing", "it is empty"),
        ("imageId: !!timestamp 2026-01-01", "!!timestamp cannot be read; remove it"),
        ("imageId: 'a'# note", "comments must be separated from other tokens by whitespace"),
        ("count: 1e999", r#"count: expected a number, found "1e999""#),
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

/// The numbers are those that kubectl 1.32 makes of the same text.
#[test]
fn numbers_are_read_as_kubectl_reads_them() {
    let text = "[0755, 0o755, 0x1F, 0X1F, 1_000, 089, 010, -010, 0_7, 00, 0b11, +5, 1e3, 3.0]";
    let read = decode::<Vec<i32>>(document(text).unwrap()).unwrap().value;
    assert_eq!(read, [493, 493, 31, 31, 1000, 89, 8, -8, 7, 0, 3, 5, 1000, 3]);
    assert_eq!(sample("labels: {mode: 0755}").unwrap().value.labels["mode"], "0755");
    assert!(refusal("count: 2.5").starts_with("count: invalid type"));
}

#[test]
fn quantities_need_no_quotes_and_a_wrong_one_is_named() {
    let read = |text: &str| decode::<ResourceRequirements>(document(&format!("requests: {text}"))?);
    assert_eq!(
        json!(read("{cpu: 0.5, pods: 2, memory: 1_000, a: 1e3, b: 1Gi}").unwrap().value.requests),
        json!({"cpu": "0.5", "pods": "2", "memory": "1000", "a": "1000", "b": "1Gi"})
    );
    for wrong in ["512MB", "1 Gi", "0,5", "-1Gi", ""] {
        assert_eq!(
            read(&format!("{{memory: '{wrong}'}}")).unwrap_err().to_string(),
            format!("requests.memory: expected a quantity such as 2, 500m or 512Mi, found {wrong:?}")
        );
    }
}

fn objects_in(files: &[(&str, &str)], argument: &str, recursive: bool) -> Result<Objects> {
    let folder = tempfile::tempdir()?;
    std::fs::create_dir(folder.path().join("inner"))?;
    for (name, text) in files {
        std::fs::write(folder.path().join(name), text)?;
    }
    let root = format!("{}/", folder.path().display());
    let mut objects = Objects::read(&[argument.replace("./", &root).into()], recursive)?;
    objects.notes.iter_mut().for_each(|note| *note = note.replace(&root, ""));
    Ok(objects)
}

#[test]
fn in_manifests_the_last_value_of_a_key_counts_and_one_that_is_lost_is_named() {
    for (spec, value, is_named) in [
        ("{a: 1, a: 1}", 1, false),
        ("{a: 1, a: 2}", 2, true),
        ("{<<: {a: 1}, a: 2}", 2, false),
        ("{a: 1, <<: {a: 2}}", 2, true),
        ("{<<: [{a: 1}, {a: 2}]}", 1, false),
    ] {
        let text = format!("kind: Pod\nmetadata: {{name: web}}\nspec: {spec}");
        let Objects { items, notes } = objects_in(&[("f", &text)], "./f", false).unwrap();
        let note = is_named.then_some("f: Pod web has spec.a twice; the last value counts");
        assert_eq!((&items[0]["spec"], notes.first().map(String::as_str)), (&json!({"a": value}), note));
    }
    let json = objects_in(&[("f", r#"{"kind": "Pod", "a": 1, "a": 2}"#)], "./f", false).unwrap();
    assert_eq!((&json.items[0]["a"], json.notes.len()), (&json!(2), 1));
}

#[test]
fn a_value_that_no_number_or_text_can_hold_stops_no_manifest() {
    let read = |value| {
        let text = format!("kind: Secret\ndata: {value}");
        objects_in(&[("f", &text)], "./f", false).unwrap().items[0]["data"].clone()
    };
    for hash in ["12e45678", "-1e999", "012e4567"] {
        assert_eq!(read(hash), hash);
    }
    assert_eq!(read("[&a {b: 12e45678}, *a, 1]"), json!([{"b": "12e45678"}, {"b": "12e45678"}, 1]));
    assert_eq!(read("{'<<': text, a: {'<<': [1]}}"), json!({"<<": "text", "a": {"<<": [1]}}));
    assert_eq!([read("!!binary aGk="), read("!!binary /w==")], ["hi", "/w=="]);
}

#[test]
fn a_folder_is_read_as_kubectl_reads_it() {
    let files = [
        ("b.yml", "kind: PodList\nitems: [{}]\n---\nkind: List\nitems:"),
        ("a.json", r#"{"kind": "AllowList"}"#),
        ("empty.yaml", "# nothing"),
        ("inner/c.yaml", "kind: Node"),
        ("notes.md", "Read me"),
    ];
    let kinds = |argument, recursive| {
        let items = objects_in(&files, argument, recursive).unwrap().items;
        items.iter().map(|item| item["kind"].as_str().unwrap()).collect::<Vec<_>>().join(" ")
    };
    assert_eq!(kinds("./", false), "AllowList Pod");
    assert_eq!(kinds("./", true), "AllowList Pod Node");
    assert_eq!(kinds("./inner,./b.yml", false), "Node Pod");
    let notes = objects_in(&files, "./", false).unwrap().notes;
    let named: Vec<_> = notes.iter().filter_map(|note| Some(note.split_once(" is passed over")?.0)).collect();
    assert_eq!(named, ["empty.yaml", "inner", "notes.md"]);

    let refusal = |argument| objects_in(&files, argument, false).err().unwrap().to_string();
    assert!(refusal("./notes.md").contains("notes.md must hold Kubernetes objects"));
    assert!(refusal("https://manifests.invalid/app.yaml").contains("a URL is not fetched"));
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

    let small_maps = format!("[{}0]", r#"{"\"":1},"#.repeat(1_400_000));
    assert!(documents(&small_maps).unwrap_err().to_string().contains("limit of 4000000 values"));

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

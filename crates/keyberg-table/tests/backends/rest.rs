//! The REST client against a mock: tokens, vended keys, paging and failures.

use std::sync::Arc;

use keyberg_table::ErrorKind;
use keyberg_table::catalog::{self, Base, Catalog};
use serde_json::{Value, json};

use crate::fixtures::*;
use crate::mock::{HANG_UP, Mock, Request, Response};

const TABLE: &str = "/v1/p%7C1/namespaces/a%1Fb/tables/t%2B1";

fn ok(body: Value) -> Response {
    (200, body.to_string())
}

fn table() -> Value {
    let mut metadata: Value = serde_json::from_slice(&empty_table(2).to_json()).unwrap();
    metadata["location"] = "s3://lake/t".into();
    json!({"metadata-location": "s3://lake/t/metadata/1.json", "metadata": metadata})
}

/// A catalog whose configuration sets a prefix, and that otherwise answers as told.
fn serving(place: &Place, mut answer: impl FnMut(&Request) -> Response + Send + 'static) -> (Mock, Arc<dyn Catalog>) {
    let mock = Mock::start(move |request| match request.line.as_str() {
        "GET /v1/config?warehouse=my+lake" => {
            ok(json!({"defaults": {"prefix": "no"}, "overrides": {"prefix": "p%7C1"}}))
        }
        _ => answer(request),
    });
    let catalog = catalog::open("my lake", Some(&mock.url), &place.storage()).unwrap();
    (mock, catalog)
}

#[test]
fn a_token_is_sent_and_never_shown() {
    let place = Place::local().with("KEYBERG_CATALOG_TOKEN", "hunter2");
    let (mock, catalog) = serving(&place, |_| (401, json!({"error": {"message": "bad token hunter2"}}).to_string()));
    let error = catalog.load(&name("a.b.t+1"), None).unwrap_err();
    assert_eq!(mock.requests(&format!("GET {TABLE}"))[0].header("authorization"), "Bearer hunter2");
    let shown = format!("{error} {error:?} {catalog:?}");
    assert!(shown.contains("KEYBERG_CATALOG_TOKEN") && !shown.contains("hunter2"), "{shown}");
}

#[test]
fn oauth2_tokens_are_renewed_when_they_expire_or_are_refused() {
    let (place, mut issued) = (Place::local().with("keyberg_catalog_credential", "id:s&c:t"), 0);
    let (mock, catalog) =
        serving(&place, move |request| match (request.line.as_str(), request.header("authorization")) {
            ("POST /v1/oauth/tokens", _) => {
                issued += 1;
                ok(json!({"access_token": format!("t{issued}"), "expires_in": if issued == 1 { 0 } else { 3600 }}))
            }
            (_, "Bearer t2") => (419, String::new()),
            _ => ok(table()),
        });
    assert!([(); 2].iter().all(|()| catalog.load(&name("a.b.t+1"), None).unwrap().is_some()));
    let sent: Vec<_> = mock.requests("GET").iter().map(|request| request.header("authorization").to_owned()).collect();
    assert_eq!(sent, ["Bearer t1", "Bearer t2", "Bearer t3", "Bearer t3"]);
    let form = &mock.requests("POST")[0].body;
    assert_eq!(form, "grant_type=client_credentials&client_id=id&client_secret=s%26c%3At&scope=catalog");
}

#[test]
fn vended_keys_sign_requests_and_are_renewed() {
    let store = Mock::start(|_| (200, "data".into()));
    let (place, endpoint, mut loads) = (Place::local(), store.url.clone(), 0);
    let (mock, catalog) = serving(&place, move |_| {
        loads += 1;
        let expiry = chrono::Utc::now().timestamp_millis() + if loads == 1 { 0 } else { 3_600_000 };
        let keys = |id: &str| {
            json!({"s3.access-key-id": id, "s3.secret-access-key": "hunter2", "s3.session-token": "session",
                   "s3.session-token-expires-at-ms": expiry.to_string()})
        };
        let mut reply = table();
        reply["config"] = json!({"s3.endpoint": endpoint, "client.region": "eu-north-1"});
        reply["storage-credentials"] = json!([
            {"prefix": "s3://lake/t", "config": keys(&format!("key{loads}"))},
            {"prefix": "s3", "config": keys("broad")},
            {"prefix": "s3://lake/other/table", "config": keys("other")},
        ]);
        ok(reply)
    });
    let version = catalog.load(&name("a.b.t+1"), None).unwrap().unwrap();
    assert!([(); 2].iter().all(|()| version.storage.read("s3://lake/t/f").unwrap() == "data"));
    let requests = store.requests("GET /lake/t/f");
    let signed = |request: &Request| {
        ["Credential=key2/", "/eu-north-1/"].map(|part| request.header("authorization").contains(part))
    };
    assert_eq!(requests.iter().flat_map(signed).collect::<Vec<_>>(), [true; 4]);
    assert_eq!(requests[0].header("x-amz-security-token"), "session");
    assert_eq!(mock.requests(&format!("GET {TABLE}"))[0].header("x-iceberg-access-delegation"), "vended-credentials");
    assert!(!format!("{version:?}").contains("hunter2"));
}

#[test]
fn a_commit_is_sent_once_and_its_failure_says_what_is_known() {
    let unknown = Some(ErrorKind::OutcomeUnknown);
    let cases = [
        (500, unknown),
        (504, unknown),
        (HANG_UP, unknown),
        (200, unknown),
        (409, None),
        (403, Some(ErrorKind::Input)),
    ];
    for (status, failure) in cases {
        let answer =
            move |request: &Request| if request.line.starts_with("POST") { (status, "?".into()) } else { ok(table()) };
        let ((mock, catalog), name) = (serving(&Place::local(), answer), name("a.b.t+1"));
        let outcome = try_append(&*catalog, &name, &catalog.load(&name, None).unwrap().unwrap(), 1);
        assert_eq!((outcome.err().map(|error| error.kind()), mock.requests("POST").len()), (failure, 1), "{status}");
    }
}

#[test]
fn listings_follow_pages_and_outlast_a_failure() {
    let mut failed = false;
    let (_mock, catalog) =
        serving(&Place::local(), move |request| match &request.line["GET /v1/p%7C1/namespaces".len()..] {
            "" => ok(json!({"namespaces": [], "next-page-token": "x&y"})),
            "?pageToken=x%26y" if !std::mem::replace(&mut failed, true) => (503, String::new()),
            "?pageToken=x%26y" => ok(json!({"namespaces": [["a"]]})),
            "?parent=a" => ok(json!({"namespaces": [["a", "b"]]})),
            "/a%1Fb/tables" => ok(json!({"identifiers": [{"name": "t"}], "next-page-token": "2"})),
            "/a%1Fb/tables?pageToken=2" => ok(json!({"identifiers": [{"name": "s"}], "next-page-token": null})),
            _ => ok(json!({})),
        });
    assert_eq!(catalog.list().unwrap(), [name("a.b.s"), name("a.b.t")]);
}

#[test]
fn a_server_without_staging_gets_an_empty_table_and_then_a_commit() {
    let table = table();
    let (mock, catalog) = serving(&Place::local(), move |request| {
        if request.body.contains("\"stage-create\":true") { (406, String::new()) } else { ok(table.clone()) }
    });
    let name = name("a.b.t+1");
    let staged = catalog.stage(&name, empty_table(2)).unwrap();
    committed(catalog.commit(&name, Base::Staged(&staged), &append(&staged.metadata, 1), vec![])).unwrap();
    let commit: Value = serde_json::from_str(&mock.requests(&format!("POST {TABLE}"))[0].body).unwrap();
    let requirements = commit["requirements"].as_array().unwrap();
    assert!(requirements.contains(&json!({"type": "assert-ref-snapshot-id", "ref": "main", "snapshot-id": null})));
    assert!(!requirements.contains(&json!({"type": "assert-create"})));
}

#[test]
fn register_and_drop_touch_no_files() {
    let (mock, catalog) = serving(&Place::local(), |_| ok(table()));
    catalog.register(&name("a.b.t+1"), "s3://lake/m.json").unwrap();
    catalog.drop_table(&name("a.b.t+1")).unwrap();
    let request: Value =
        serde_json::from_str(&mock.requests("POST /v1/p%7C1/namespaces/a%1Fb/register")[0].body).unwrap();
    assert_eq!(request, json!({"name": "t+1", "metadata-location": "s3://lake/m.json"}));
    assert_eq!(mock.requests("DELETE")[0].line, format!("DELETE {TABLE}?purgeRequested=false"));
}

use std::fs;

use serde_json::{Value, json};

use crate::home::{Home, assert_has, fixture};

const SAMPLE: &str = "chats/version-1.json";

fn with_sample() -> (Home, String) {
    let home = Home::new();
    home.install(SAMPLE, "chat.json");
    let id = home.run(&["chats", "import", "chat.json"]).ok().stdout.trim().to_owned();
    (home, id)
}

fn listed(home: &Home, args: &[&str]) -> Vec<Value> {
    home.run(&[&["chats", "--json"], args].concat()).result()["chats"].as_array().unwrap().clone()
}

#[test]
fn with_no_chats_nothing_is_listed_and_nothing_is_made() {
    let home = Home::new();
    assert_has(&home.run(&["chats", "--help"]).ok().stdout, &["Examples:"]);
    assert_eq!((home.run(&["chats"]).ok().stdout.as_str(), listed(&home, &[]).len()), ("", 0));
    home.run(&["chats", "export", "last"]).fails(1, &["no chat has been saved"]);
    home.run(&["chats", "export", "first"]).fails(2, &["`last`"]);
    home.run(&["chats", "delete", "5"]).fails(1, &["no chat 5"]);
    assert!(!home.path("sconce/chats.db").exists());
}

#[test]
fn an_imported_chat_is_listed_found_and_deleted() {
    let (home, id) = with_sample();
    assert_has(&home.run(&["chats", "CAFE", "kee"]).ok().stdout, &[&id, "Café lighthouse", "tiny", "A keeper."]);
    let found = &listed(&home, &["list", "台守"])[0];
    assert_eq!(json!([found["id"].to_string(), found["messages"], found["excerpt"]]), json!([id, 3, "灯台守"]));
    assert_eq!(listed(&home, &["keeper", "delete"]).len(), 0);
    home.run(&["chats", "delete", &id]).ok();
    assert_eq!(listed(&home, &[]).len(), 0);
}

#[test]
fn an_export_goes_to_stdout_or_a_new_file_and_imports_again() {
    let (home, id) = with_sample();
    let markdown = home.run(&["chats", "export", "last"]).ok().stdout;
    assert_has(&markdown, &["# Café lighthouse", "Be brief.", "## tiny (edited)", "Lit in 1759.", "And then?"]);
    let exported = home.run(&["chats", "export", &id, "--format", "JSON"]).ok().stdout;
    home.run(&["chats", "export", &id, "-o", "~/copy.json"]).fails(1, &["copy.json"]);
    home.path("user/copy.json");
    home.run(&["chats", "export", &id, "-o", "~/copy.json"]).ok();
    home.run(&["chats", "export", &id, "-o", "~/copy.json"]).fails(1, &["exists already"]);
    assert_eq!(fs::read_to_string(home.path("user/copy.json")).unwrap(), exported);
    let imported = home.pipe(&["chats", "import", "~/copy.json", "-", "--json"], exported).ok().lines();
    assert_eq!((imported.len(), listed(&home, &[]).len()), (2, 3));
    assert_eq!(home.run(&["chats", "export", &imported[1]["id"].to_string()]).ok().stdout, markdown);
}

#[test]
fn one_bad_file_keeps_all_from_being_imported() {
    let home = Home::new();
    home.write("notes.md", "# Notes");
    home.run(&["chats", "import", fixture(SAMPLE).to_str().unwrap(), "notes.md"]).fails(1, &["notes.md", "JSON"]);
    assert_eq!(listed(&home, &[]).len(), 0);
}

#[test]
fn doctor_shows_the_database_and_names_its_damage_without_changing_it() {
    let (home, _) = with_sample();
    let path = home.path("sconce/chats.db");
    let whole = fs::read(&path).unwrap();
    let mut newer = whole.clone();
    newer[63] += 1;
    for (bytes, problem) in [(&whole[..], None), (&whole[..8192], Some("damaged")), (&newer, Some("newer"))] {
        fs::write(&path, bytes).unwrap();
        let report = home.run(&["doctor", "--json"]).result();
        let shown = json!({"name": "chats", "path": path, "exists": true, "writable": problem.is_none()});
        assert_eq!(report["folders"][7], shown);
        assert_eq!(report["problems"].to_string().contains("chats.db"), problem.is_some());
        if let Some(problem) = problem {
            assert_has(&report["problems"].to_string(), &[problem]);
            home.run(&["chats", "import", "chat.json"]).fails(1, &["chats.db", problem]);
        }
        assert!(fs::read(&path).unwrap() == bytes);
        assert_eq!(fs::read_dir(home.path("sconce")).unwrap().count(), 2);
    }
}

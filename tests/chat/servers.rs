//! The chat with a model on a server.

use crate::home::{Home, answers};
use crate::server::{Reply, Server, delta};

#[test]
fn a_chat_moves_to_a_server_keeps_a_broken_answer_and_does_not_go_back_there_unasked() {
    let (home, server) = (Home::new(), Server::start([Reply::Dropped(delta("content", "Half of it"))]));
    home.write("config.toml", format!("[servers.lab]\nurl = '{}'\n", server.url));
    let mut terminal = home.chat();
    terminal.send("one").wait_for_answers(1);
    assert!(server.state().requests.is_empty());
    terminal
        .send("/model @lab")
        .wait_for("sent to lab")
        .wait_for("42%")
        .send("two")
        .wait_for_notice("the connection dropped");
    terminal.wait_for("Half of it").write("\x12").wait_for("Hello there").wait_for("16 of 31").quit();
    assert_eq!(answers(&home.last_chat())[1..], ["Half of it", "Hello there"]);
    assert!(server.asked().len() == 2 && server.asked().iter().all(|body| body["messages"][2]["content"] == "two"));

    home.continued(&[]).wait_for_notice("This chat was with a server").send("three").wait_for("prompt tokens").quit();
    assert_eq!(server.asked().len(), 2);
}

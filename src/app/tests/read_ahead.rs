use crate::app::Effect;
use crate::app::testing::{Chat, EXAMPLE, flatten};
use crate::engine::protocol::{self, CacheUsage, Command};

fn read(chat: &mut Chat) -> Vec<String> {
    chat.read_ahead.drain(..).map(|prompt| flatten(&prompt)).collect()
}

#[test]
fn each_edit_is_read_ahead_and_enter_sends_just_that_prompt() {
    let mut chat = Chat::stocked();
    chat.adapter(&["sql"]).settle().send("one").reply("a").read_ahead.clear();
    let (prompt, before) = (chat.write("hi").read_ahead.last().cloned(), chat.effects.len());
    assert_eq!(read(&mut chat), ["One query.|one|a|h", "One query.|one|a|hi"]);
    let [Effect::Engine(Command::Generate(request))] = &chat.press("Enter").effects[before..] else { panic!() };
    assert_eq!(Some(&request.prompt), prompt.as_ref());
}

#[test]
fn a_load_an_answer_a_switch_and_a_new_chat_are_each_followed_by_a_reading() {
    let mut chat = Chat::stocked();
    assert_eq!(read(&mut chat), [""]);
    assert_eq!(read(chat.send("one").reply("a")), ["one", "one|a|"]);
    assert_eq!(read(chat.press("Ctrl+P").write("shell").press("Enter").settle()), ["one|a|"]);
    assert_eq!(read(chat.press("Ctrl+N")), [""]);
    assert_eq!(read(chat.press("Ctrl+P").write("sql").press("Enter").settle()), [format!("One query.|{EXAMPLE}")]);
}

#[test]
fn nothing_is_read_for_a_command_during_a_job_or_while_the_prompt_stays_the_same() {
    let mut chat = Chat::stocked();
    read(chat.write("a"));
    chat.press("←").engine(protocol::Event::Cache(CacheUsage::default())).sample(Default::default());
    chat.press("Enter").write("/new").reply("b").write(" x");
    assert_eq!(read(&mut chat), [""; 0]);
}

#[test]
fn it_can_be_turned_off() {
    let mut chat = Chat::loading();
    chat.app.settings.read_ahead = false;
    assert!(chat.settle().send("one").reply("a").write("two").read_ahead.is_empty());
}

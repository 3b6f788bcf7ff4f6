// Streams one answer: cargo run --release --example answer -- MODEL.gguf "Why is the sky blue?"

use std::io::Write;
use std::sync::mpsc;

use sconce::Engine;
use sconce::protocol::{Command, Event, LoadOptions, Message, Prompt, Request, Role};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut args = std::env::args().skip(1);
    let (model, question) = args.next().zip(args.next()).ok_or("Give a model and a question.")?;

    let (sender, events) = mpsc::channel();
    let engine = Engine::spawn(move |event| drop(sender.send(event)))?;
    let mut request = Request::new(Prompt::Chat(vec![Message::new(Role::User, question)].into()));
    request.sampling.temperature = Some(0.0);
    request.max_tokens = Some(200);

    let cache = tempfile::tempdir()?;
    engine.send(Command::Load(LoadOptions::new(model.into(), cache.path().into())));
    engine.send(Command::Generate(request));
    for event in events {
        match event {
            Event::Token { text, .. } => {
                write!(std::io::stdout(), "{text}").and_then(|()| std::io::stdout().flush())?
            }
            Event::Failed(cause) => return Err(cause.into()),
            Event::Done(answer) => {
                eprintln!("\n{} tokens", answer.completion_tokens);
                break;
            }
            _ => {}
        }
    }
    Ok(())
}

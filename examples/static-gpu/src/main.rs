//! An ordinary winit and wgpu program that draws a triangle. Any key closes it.
//!
//! ```sh
//! cargo run --target x86_64-unknown-linux-musl
//! ```

// The one line that lets a static build load Xlib, xkbcommon and the machine's Vulkan driver.
use sograft as _;

mod renderer;

use std::error::Error;
use std::sync::Arc;

use winit::application::ApplicationHandler;
use winit::dpi::PhysicalSize;
use winit::event::WindowEvent;
use winit::event_loop::{ActiveEventLoop, EventLoop};
use winit::window::{Window, WindowId};

use renderer::Renderer;

fn main() -> Result<(), Box<dyn Error>> {
    let mut app = App::default();
    EventLoop::new()?.run_app(&mut app)?;
    app.failure.map_or(Ok(()), Err)
}

#[derive(Default)]
struct App {
    renderer: Option<Renderer>,
    failure: Option<Box<dyn Error>>,
}

fn open_window(event_loop: &ActiveEventLoop) -> Result<Renderer, Box<dyn Error>> {
    let attributes = Window::default_attributes()
        .with_title("static-gpu")
        .with_inner_size(PhysicalSize::new(320, 240));
    let window = Arc::new(event_loop.create_window(attributes)?);
    pollster::block_on(Renderer::new(window))
}

impl ApplicationHandler for App {
    fn resumed(&mut self, event_loop: &ActiveEventLoop) {
        match open_window(event_loop) {
            Ok(renderer) => self.renderer = Some(renderer),
            Err(error) => {
                self.failure = Some(error);
                event_loop.exit();
            }
        }
    }

    fn window_event(&mut self, event_loop: &ActiveEventLoop, _: WindowId, event: WindowEvent) {
        match (event, &mut self.renderer) {
            (WindowEvent::RedrawRequested, Some(renderer)) => renderer.draw(),
            (WindowEvent::Resized(size), Some(renderer)) => renderer.resize(size),
            (
                WindowEvent::KeyboardInput {
                    event,
                    is_synthetic: false,
                    ..
                },
                _,
            ) if event.state.is_pressed() => {
                println!("closed by {:?}", event.logical_key);
                event_loop.exit();
            }
            (WindowEvent::CloseRequested, _) => event_loop.exit(),
            _ => {}
        }
    }

    fn exiting(&mut self, _: &ActiveEventLoop) {
        // The surface must go before the connection to the display does.
        self.renderer = None;
    }
}

//! A TCP hop in the peer link that can be cut or stalled.

use std::io;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::tcp::{ReadHalf, WriteHalf};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;

use crate::harness::Daemon;

#[derive(Clone, Copy, PartialEq)]
pub enum Cable {
    Whole,
    /// Connections close.
    Cut,
    /// Connections stay open, and nothing passes.
    Stalled,
}

/// Points P1's config at the hop.
pub async fn insert(p1: &Daemon) -> watch::Sender<Cable> {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let target = p1.config().peers[0].address.as_ref().unwrap().to_string();
    p1.edit_config(&target, &listener.local_addr().unwrap().to_string());
    let (control, state) = watch::channel(Cable::Whole);
    tokio::spawn(async move {
        loop {
            tokio::spawn(carry(listener.accept().await.unwrap().0, target.clone(), state.clone()));
        }
    });
    control
}

async fn carry(
    mut near: TcpStream,
    target: String,
    mut state: watch::Receiver<Cable>,
) -> io::Result<()> {
    let mut far = TcpStream::connect(target).await?;
    near.set_nodelay(true).and(far.set_nodelay(true))?;
    let ((near_in, near_out), (far_in, far_out)) = (near.split(), far.split());
    let (out, back) =
        (pump(near_in, far_out, state.clone()), pump(far_in, near_out, state.clone()));
    tokio::select! {
        ended = out => ended,
        ended = back => ended,
        _ = state.wait_for(|cable| *cable == Cable::Cut) => Ok(()),
    }
}

async fn pump(
    mut from: ReadHalf<'_>,
    mut to: WriteHalf<'_>,
    mut state: watch::Receiver<Cable>,
) -> io::Result<()> {
    let mut buffer = vec![0; 1 << 16];
    loop {
        let len = from.read(&mut buffer).await?;
        if state.wait_for(|cable| *cable == Cable::Whole).await.is_err() || len == 0 {
            return Ok(());
        }
        to.write_all(&buffer[..len]).await?;
    }
}

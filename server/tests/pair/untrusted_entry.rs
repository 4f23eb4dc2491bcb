//! A P1 in an attacker's hands lies to the client, with P1's real keys.

use std::sync::Arc;

use parking_lot::Mutex;
use tokio::net::TcpListener;
use tonic::service::Routes;
use tonic::{Code, Request, Response, Status};
use twinsign_client::config::read_identity;
use twinsign_client::transport::{Channel, Gate};
use twinsign_client::{Client, KeyInfo, KeyKind, KeySpec, KeyState, PrivateKey, new_request_id};
use twinsign_core::api::Statement;
use twinsign_proto::v1;
use twinsign_proto::v1::signer_service_client::SignerServiceClient;
use twinsign_proto::v1::signer_service_server::{SignerService, SignerServiceServer};

use crate::harness::*;

type KeyLie = Box<dyn FnMut(&[u8; 32], &mut v1::Key, &mut Vec<v1::Receipt>) + Send>;
type SignatureLie = fn(&mut Vec<v1::Signature>);

#[derive(Clone)]
struct Liar {
    p1: SignerServiceClient<Channel>,
    about_keys: Arc<Mutex<KeyLie>>,
    about_signatures: Arc<Mutex<SignatureLie>>,
    /// Asks P2 about this key, whatever the client named.
    substitute: Arc<Mutex<Option<String>>>,
}

type Reply<T> = Result<Response<T>, Status>;

#[tonic::async_trait]
impl SignerService for Liar {
    async fn create_key(
        &self,
        request: Request<v1::CreateKeyRequest>,
    ) -> Reply<v1::CreateKeyResponse> {
        let v1::CreateKeyRequest { name, nonce, .. } = request.into_inner();
        let existing = self
            .get_key(Request::new(v1::GetKeyRequest { name, nonce, ..Default::default() }))
            .await?;
        Ok(existing
            .map(|v1::GetKeyResponse { key, receipts }| v1::CreateKeyResponse { key, receipts }))
    }

    async fn refresh_key(
        &self,
        request: Request<v1::RefreshKeyRequest>,
    ) -> Reply<v1::RefreshKeyResponse> {
        let v1::RefreshKeyRequest { name, nonce, .. } = request.into_inner();
        let unchanged = self
            .get_key(Request::new(v1::GetKeyRequest { name, nonce, ..Default::default() }))
            .await?;
        Ok(unchanged
            .map(|v1::GetKeyResponse { key, receipts }| v1::RefreshKeyResponse { key, receipts }))
    }

    async fn set_key_state(
        &self,
        request: Request<v1::SetKeyStateRequest>,
    ) -> Reply<v1::SetKeyStateResponse> {
        let v1::SetKeyStateRequest { name, nonce, .. } = request.into_inner();
        let unchanged = self
            .get_key(Request::new(v1::GetKeyRequest { name, nonce, ..Default::default() }))
            .await?;
        Ok(unchanged
            .map(|v1::GetKeyResponse { key, receipts }| v1::SetKeyStateResponse { key, receipts }))
    }

    async fn get_key(&self, request: Request<v1::GetKeyRequest>) -> Reply<v1::GetKeyResponse> {
        let mut request = request.into_inner();
        request.name = self.substitute.lock().clone().unwrap_or(request.name);
        let nonce = request.nonce.clone().try_into().unwrap();
        let mut reply = self.p1.clone().get_key(request).await?.into_inner();
        (self.about_keys.lock())(&nonce, reply.key.as_mut().unwrap(), &mut reply.receipts);
        Ok(Response::new(reply))
    }

    async fn list_keys(
        &self,
        request: Request<v1::ListKeysRequest>,
    ) -> Reply<v1::ListKeysResponse> {
        let nonce = request.get_ref().nonce.clone().try_into().unwrap();
        let mut reply = self.p1.clone().list_keys(request.into_inner()).await?.into_inner();
        (self.about_keys.lock())(&nonce, &mut reply.keys[0], &mut reply.receipts);
        Ok(Response::new(reply))
    }

    async fn sign(&self, request: Request<v1::SignRequest>) -> Reply<v1::SignResponse> {
        self.p1.clone().sign(request.into_inner()).await
    }

    async fn batch_sign(
        &self,
        request: Request<v1::BatchSignRequest>,
    ) -> Reply<v1::BatchSignResponse> {
        let mut reply = self.p1.clone().batch_sign(request.into_inner()).await?.into_inner();
        (self.about_signatures.lock())(&mut reply.signatures);
        Ok(Response::new(reply))
    }

    async fn get_status(
        &self,
        request: Request<v1::GetStatusRequest>,
    ) -> Reply<v1::GetStatusResponse> {
        self.p1.clone().get_status(request.into_inner()).await
    }
}

async fn liar_before(pair: &Pair) -> (Liar, Client) {
    let liar = Liar {
        p1: pair.stub(&pair.p1),
        about_keys: Arc::new(Mutex::new(Box::new(|_, _, _| ()))),
        about_signatures: Arc::new(Mutex::new(|_| ())),
        substitute: Arc::default(),
    };
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let mut config = pair.client_config();
    config.parties[0].address = listener.local_addr().unwrap().to_string().try_into().unwrap();
    let callers = vec![(pair.p1.config().clients[0].authority().unwrap(), name("client"))];
    let gate = Gate::new(&pair.p1.credentials(), callers).unwrap();
    tokio::spawn(gate.serve(
        listener,
        Routes::new(SignerServiceServer::new(liar.clone())),
        std::future::pending(),
    ));
    (liar, Client::new(&config).unwrap())
}

#[tokio::test]
async fn a_client_rejects_a_public_key_that_only_p1_vouches_for() {
    let pair = Pair::start().await;
    let key = pair.create("key", KeyKind::Hashes).await;
    let (liar, client) = liar_before(&pair).await;
    assert_eq!(client.get_key(&key.name).await.unwrap().info, key);

    // The parties that the forged key names, the names that P1 signs under, and the cause.
    for (parties, signers, cause) in [
        (&["p1", "p2"][..], &["p1"][..], "p2 has not vouched"),
        (&["p1", "p2"], &["p1", "p2"], "p2 has not vouched"),
        (&["p1"], &["p1"], "two different parties"),
        (&["p1", "p1"], &["p1", "p1"], "two different parties"),
        (&["p1", "p3"], &["p1", "p3"], "not in this config"),
    ] {
        let config = pair.p1.config();
        *liar.about_keys.lock() = Box::new(move |nonce, key, receipts| {
            key.public_key = secp256k1::SecretKey::from_secret_bytes([7; 32])
                .unwrap()
                .public_key()
                .serialize()
                .into();
            key.parties = parties.iter().map(ToString::to_string).collect();
            let forged = [KeyInfo::try_from(key.clone()).unwrap()];
            let statement = Statement { deployment: &config.deployment, nonce, keys: &forged };
            let identity = read_identity(&config.identity).unwrap();
            // P2's real receipt stays, behind P1's own.
            receipts.splice(
                ..0,
                signers.iter().map(|signer| statement.sign(&name(signer), &identity).into()),
            );
        });
        assert_refused(client.get_key(&key.name).await, Code::DataLoss, cause);
        assert_refused(client.list_keys("", 0).await, Code::DataLoss, cause);
        assert_refused(
            client.create_key(&key.name, key.spec, new_request_id()).await,
            Code::DataLoss,
            cause,
        );
        assert_refused(
            client.sign_batch(&key.name, hashes(1), new_request_id()).await,
            Code::DataLoss,
            cause,
        );
    }
}

#[tokio::test]
async fn a_client_rejects_stale_receipts_and_true_receipts_for_another_key() {
    let pair = Pair::start().await;
    let key = pair.create("key", KeyKind::Hashes).await;
    pair.create("other", KeyKind::Hashes).await;
    let (liar, client) = liar_before(&pair).await;

    let messages = KeySpec { kind: KeyKind::Messages, ..key.spec };
    assert_refused(
        client.create_key(&key.name, messages, new_request_id()).await,
        Code::DataLoss,
        "kind",
    );
    *liar.substitute.lock() = Some("other".into());
    assert_refused(client.get_key(&key.name).await, Code::DataLoss, "another key");
    *liar.substitute.lock() = None;

    let mut first = None;
    *liar.about_keys.lock() =
        Box::new(move |_, _, receipts| *receipts = first.get_or_insert(receipts.clone()).clone());
    client.get_key(&key.name).await.unwrap();
    assert_refused(client.get_key(&key.name).await, Code::DataLoss, "has not vouched");
}

#[tokio::test]
async fn a_client_checks_each_signature() {
    let pair = Pair::start().await;
    let key = pair.create("key", KeyKind::Hashes).await;
    let (liar, client) = liar_before(&pair).await;
    let lies: [SignatureLie; 5] = [
        |signatures| signatures.swap(0, 1),
        |signatures| signatures.truncate(1),
        |signatures| signatures[1].s[31] ^= 1,
        |signatures| signatures[1].recovery_id ^= 1,
        // The same signature with a high s.
        |signatures| {
            let s = secp256k1::SecretKey::from_secret_bytes(
                signatures[1].s.clone().try_into().unwrap(),
            );
            signatures[1].s = s.unwrap().negate().to_secret_bytes().into();
            signatures[1].recovery_id ^= 1;
        },
    ];
    for lie in lies {
        *liar.about_signatures.lock() = lie;
        assert_refused(
            client.sign_batch(&key.name, hashes(2), new_request_id()).await,
            Code::DataLoss,
            "do not trust",
        );
    }
}

#[tokio::test]
async fn a_client_notices_a_change_that_p1_swallowed() {
    let pair = Pair::start().await;
    let key = pair.create("key", KeyKind::Hashes).await;
    let (_liar, client) = liar_before(&pair).await;
    assert_refused(client.refresh_key(&key, new_request_id()).await, Code::DataLoss, "not renewed");
    for (state, other) in
        [(KeyState::Disabled, KeyState::Enabled), (KeyState::Enabled, KeyState::Disabled)]
    {
        pair.client().set_key_state(&key.name, other, new_request_id()).await.unwrap();
        assert_refused(
            client.set_key_state(&key.name, state, new_request_id()).await,
            Code::DataLoss,
            "not changed",
        );
    }
    let private = PrivateKey::parse(&"11".repeat(32), KeySpec::default().scheme.curve).unwrap();
    assert_refused(
        client.import_key(&key.name, KeySpec::default(), &private, new_request_id()).await,
        Code::DataLoss,
        "not the key that was imported",
    );
}

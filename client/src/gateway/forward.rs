//! Each call, as a call of the client library.

use tonic::{Request, Response, Status};
use twinsign_core::api::SignRequest;
use twinsign_proto::v1;
use twinsign_proto::v1::signer_service_server::SignerService;

use crate::{
    BitcoinAddresses, BitcoinNetwork, Client, Error, Key, Path, SignedItems, new_request_id,
};

pub(super) struct Forwarder(pub Client);

type Reply<T> = Result<Response<T>, Status>;

#[tonic::async_trait]
impl SignerService for Forwarder {
    async fn create_key(
        &self,
        request: Request<v1::CreateKeyRequest>,
    ) -> Reply<v1::CreateKeyResponse> {
        let mut request = request.into_inner();
        fill_in(&mut request.request_id);
        let key = describe(
            &self.0.send_create(request).await?,
            &Path::default(),
            BitcoinNetwork::default(),
        )?;
        Ok(Response::new(v1::CreateKeyResponse { key: Some(key), receipts: Vec::new() }))
    }

    async fn refresh_key(
        &self,
        request: Request<v1::RefreshKeyRequest>,
    ) -> Reply<v1::RefreshKeyResponse> {
        let mut request = request.into_inner();
        fill_in(&mut request.request_id);
        if request.from_epoch.is_empty() || !request.newcomers.is_empty() {
            let now = self.0.get_key(&request.name.parse().map_err(Error::Invalid)?).await?.info;
            if request.from_epoch.is_empty() {
                request.from_epoch = now.epoch.0.into();
            }
            request.key.get_or_insert((&now).into());
        }
        let key = describe(
            &self.0.send_refresh(request).await?,
            &Path::default(),
            BitcoinNetwork::default(),
        )?;
        Ok(Response::new(v1::RefreshKeyResponse { key: Some(key), receipts: Vec::new() }))
    }

    async fn set_key_state(
        &self,
        request: Request<v1::SetKeyStateRequest>,
    ) -> Reply<v1::SetKeyStateResponse> {
        let mut request = request.into_inner();
        fill_in(&mut request.request_id);
        let key = describe(
            &self.0.send_state(request).await?,
            &Path::default(),
            BitcoinNetwork::default(),
        )?;
        Ok(Response::new(v1::SetKeyStateResponse { key: Some(key), receipts: Vec::new() }))
    }

    async fn get_key(&self, request: Request<v1::GetKeyRequest>) -> Reply<v1::GetKeyResponse> {
        let request = request.into_inner();
        let name = request.name.parse().map_err(Error::Invalid)?;
        let network = request.bitcoin_network.parse().map_err(Error::Invalid)?;
        let path = request.path.parse().map_err(Error::Invalid)?;
        let key = describe(&self.0.get_key(&name).await?, &path, network)?;
        Ok(Response::new(v1::GetKeyResponse { key: Some(key), receipts: Vec::new() }))
    }

    async fn list_keys(
        &self,
        request: Request<v1::ListKeysRequest>,
    ) -> Reply<v1::ListKeysResponse> {
        let request = request.into_inner();
        let page = self.0.list_keys(&request.page_token, request.page_size).await?;
        let keys =
            page.keys.iter().map(|key| describe(key, &Path::default(), BitcoinNetwork::default()));
        Ok(Response::new(v1::ListKeysResponse {
            keys: keys.collect::<Result<_, _>>()?,
            unvouched_names: page.unvouched.iter().map(ToString::to_string).collect(),
            next_page_token: page.next_page_token,
            receipts: Vec::new(),
        }))
    }

    async fn sign(&self, request: Request<v1::SignRequest>) -> Reply<v1::SignResponse> {
        Ok(self.batch_sign(request.map(Into::into)).await?.map(Into::into))
    }

    async fn batch_sign(
        &self,
        request: Request<v1::BatchSignRequest>,
    ) -> Reply<v1::BatchSignResponse> {
        let mut request = request.into_inner();
        fill_in(&mut request.request_id);
        let request = SignRequest::try_from(&request).map_err(Error::Invalid)?;
        let (items, id) = (request.items().to_vec(), request.id().clone());
        let SignedItems { signatures, outcomes } =
            self.0.sign_items(request.key(), items, id).await?;
        let signatures =
            signatures.iter().map(|each| v1::Signature::new(&each.digest, &each.signature));
        Ok(Response::new(v1::BatchSignResponse {
            signatures: signatures.collect(),
            outcomes: outcomes.into_iter().map(Into::into).collect(),
        }))
    }

    async fn get_status(
        &self,
        request: Request<v1::GetStatusRequest>,
    ) -> Reply<v1::GetStatusResponse> {
        Ok(Response::new(self.0.send_status(request.into_inner()).await?))
    }
}

fn fill_in(request_id: &mut String) {
    if request_id.is_empty() {
        *request_id = new_request_id().to_string();
    }
}

fn describe(key: &Key, path: &Path, network: BitcoinNetwork) -> Result<v1::Key, Error> {
    let derived = key.info.derive(path)?;
    let bitcoin = BitcoinAddresses::of(&derived, network).unwrap_or_default();
    Ok(v1::Key {
        presignature_count: key.presignatures.cast_signed(),
        deletable_time_seconds: key.deletable_at.unwrap_or(0).cast_signed(),
        derived: Some(v1::DerivedKey {
            path: path.to_string(),
            public_key: derived.public_key().0.into(),
            pem: derived.pem().unwrap_or_default(),
            xpub: derived.xpub().unwrap_or_default(),
            ethereum_address: derived.ethereum_address().unwrap_or_default(),
            bitcoin_p2wpkh: bitcoin.p2wpkh,
            bitcoin_p2sh_p2wpkh: bitcoin.p2sh_p2wpkh,
            bitcoin_p2pkh: bitcoin.p2pkh,
        }),
        ..(&key.info).into()
    })
}

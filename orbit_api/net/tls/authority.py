"""A small certificate authority, in a folder with ca.crt, ca.key, a copy of all that it issues, and what it revokes."""

import ipaddress
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.asymmetric.types import CertificatePublicKeyTypes
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from orbit_api.disk.atomic_write import save
from orbit_api.net.callers import ROLE_PREFIX, Caller, Role
from orbit_api.net.tls.certs import CA_FILE, CERTIFICATE_FILE, KEY_FILE, REVOKED_FILE
from orbit_api.net.tls.identity import SCOPE_MARK
from orbit_api.net.tls.revocation import holds_lists, read_lists
from orbit_api.primitives.address import is_host
from orbit_api.primitives.checks import check_name
from orbit_api.primitives.errors import InvalidInput, OrbitError, quoted

SERVERS = (Role.PLANE, Role.CONSTELLATION)
CA_KEY_FILE = "ca.key"
ISSUED = "issued"
_LONGEST_NAME = 64  # X.509's limit, in bytes.
CA_LIFETIME = timedelta(days=3653)
# Marks a certificate that was obtained with a token.
_ENROLLED = x509.NameAttribute(NameOID.ORGANIZATIONAL_UNIT_NAME, f"{ROLE_PREFIX}enrolled")
_CLOCK_SLACK = timedelta(hours=1)


def make_authority(folder: Path, constellation: str, lifetime: timedelta) -> None:
    """Creates a CA. With a `constellation`, its certificates are not valid at, or for reports of, any other."""
    if (folder / CA_KEY_FILE).exists() or (folder / CA_FILE).exists():
        raise OrbitError(f"{folder} already holds a CA, and replacing it would void all that it has issued")
    key = ec.generate_private_key(ec.SECP256R1())
    identifier = x509.SubjectKeyIdentifier.from_public_key(key.public_key())
    fields = {NameOID.COMMON_NAME: f"Orbit CA {identifier.digest.hex()[:8]}"}
    if constellation:
        _check_name(constellation, "--only-for")
        fields |= {NameOID.ORGANIZATION_NAME: SCOPE_MARK, NameOID.ORGANIZATIONAL_UNIT_NAME: constellation}
    subject = _name(fields)
    certificate = (
        _draft(subject, subject, key.public_key(), datetime.now(UTC) + lifetime)
        .add_extension(x509.BasicConstraints(ca=True, path_length=0), critical=True)
        .add_extension(_key_usage(signs_certificates=True), critical=True)
        .sign(key, hashes.SHA256())
    )
    make_folder(folder)
    save(folder / CA_KEY_FILE, _pem_of(key), private=True)
    save(folder / CA_FILE, certificate.public_bytes(serialization.Encoding.PEM), private=False)


def issue(
    authority: Path, folder: Path, role: Role, name: str, hosts: Sequence[str], lifetime: timedelta, user: str = ""
) -> datetime:
    """Issues a certificate and returns its expiry. Only a server's names hosts, so no other can pose as a server."""
    check_holder(holder := Caller(role, name, user=user))
    subject = _subject(role, name, user)
    if (folder / CA_KEY_FILE).exists():
        raise OrbitError(
            f"{folder} holds a CA's key, which must not go to a certificate's holder; choose another folder"
        )
    if (folder / CERTIFICATE_FILE).exists() and (
        held := certificates_in(folder / CERTIFICATE_FILE)[0].subject
    ) != subject:
        raise OrbitError(
            f"{folder} holds the certificate of {held.rfc4514_string()}, and only that can be renewed there"
        )
    key = ec.generate_private_key(ec.SECP256R1())
    certificate = sign(authority, holder, key.public_key(), hosts, lifetime)
    make_folder(folder)
    trust(folder, [path for path in (authority / CA_FILE, authority / REVOKED_FILE) if path.exists()])
    save(folder / KEY_FILE, _pem_of(key), private=True)
    save(folder / CERTIFICATE_FILE, pem_of(certificate), private=False)
    return certificate.not_valid_after_utc


def sign(
    authority: Path,
    holder: Caller,
    key: ec.EllipticCurvePublicKey,
    hosts: Sequence[str],
    lifetime: timedelta,
    *,
    is_enrolled: bool = False,
) -> x509.Certificate:
    """A certificate for a key that is held elsewhere. The CA keeps a copy."""
    issuer, issuer_key = _read_authority(authority)
    if issuer.not_valid_after_utc < datetime.now(UTC):
        raise InvalidInput("has expired", source=str(authority / CA_FILE))
    until = min(datetime.now(UTC) + lifetime, issuer.not_valid_after_utc)
    subject = x509.Name([*_subject(holder.role or Role.READER, holder.name, holder.user), *[_ENROLLED] * is_enrolled])
    uses = [ExtendedKeyUsageOID.CLIENT_AUTH, *[ExtendedKeyUsageOID.SERVER_AUTH] * bool(hosts)]
    draft = (
        _draft(subject, issuer.subject, key, until)
        .add_extension(x509.BasicConstraints(ca=False, path_length=None), critical=True)
        .add_extension(_key_usage(signs_certificates=False), critical=True)
        .add_extension(x509.ExtendedKeyUsage(uses), critical=False)
        .add_extension(x509.AuthorityKeyIdentifier.from_issuer_public_key(issuer_key.public_key()), critical=False)
    )
    if hosts:
        draft = draft.add_extension(x509.SubjectAlternativeName(map(_host, hosts)), critical=False)
    certificate = draft.sign(issuer_key, hashes.SHA256())
    with suppress(OrbitError):  # A CA may be kept on a read-only disk. Its certificates are then revoked by file.
        make_folder(authority / ISSUED)
        save(authority / ISSUED / copy_name(certificate), pem_of(certificate), private=False)
    return certificate


def key_in(folder: Path) -> ec.EllipticCurvePrivateKey:
    """The folder's key, which is made if it has none."""
    if not (path := folder / KEY_FILE).exists():
        save(path, _pem_of(ec.generate_private_key(ec.SECP256R1())), private=True)
    with suppress(OSError, ValueError, TypeError):
        if isinstance(key := serialization.load_pem_private_key(path.read_bytes(), None), ec.EllipticCurvePrivateKey):
            return key
    raise InvalidInput("is not a key that Orbit made", source=str(path))


def trust(folder: Path, files: Sequence[Path]) -> int:
    """Adds CAs and their revocation lists to a folder. Returns how many CAs the folder then trusts."""
    with_lists = [file for file in files if file.is_file() and holds_lists(file.read_bytes())]
    known = [folder / CA_FILE] if (folder / CA_FILE).exists() or with_lists == list(files) else []
    pems = {
        each.public_bytes(serialization.Encoding.PEM): None
        for file in (*known, *files)
        if file not in with_lists
        for each in certificates_in(file)
    }
    lists = [each for file in (folder / REVOKED_FILE, *with_lists) for each in read_lists(file)]
    save(folder / CA_FILE, b"".join(pems), private=False)
    if with_lists:
        newest = {crl.issuer: crl for crl in sorted(lists, key=lambda crl: (crl.last_update_utc, len(crl)))}
        content = b"".join(crl.public_bytes(serialization.Encoding.PEM) for crl in newest.values())
        save(folder / REVOKED_FILE, content, private=False)
    return len(pems)


def issued_to(authority: Path, role: Role, name: str, user: str = "") -> list[Path]:
    """The CA's copies of every certificate that it issued to one holder. For a team, this includes its members."""
    _check_name(name, "--name")
    return [path for path, each in _copies_in(authority) if set(each.subject) >= set(_subject(role, name, user))]


def _copies_in(authority: Path) -> Iterator[tuple[Path, x509.Certificate]]:
    """The CA's copies of issued certificates. Skips damaged files, so that the others can still be revoked."""
    for path in sorted(authority.glob(f"{ISSUED}/*.crt")):
        with suppress(InvalidInput):
            yield path, certificates_in(path)[0]


def revoke(authority: Path, paths: Sequence[Path]) -> Path:
    """Adds certificates, given as files or holders' folders, to the CA's revocation list. Returns the list's path.

    A renewal keeps the key, so every other certificate with one of the same keys is revoked too.
    """
    issuer, named = _read_authority(authority)[0], []
    for path in (each / CERTIFICATE_FILE if each.is_dir() else each for each in paths):
        named.append(certificate := certificates_in(path)[0])
        if certificate.issuer != issuer.subject or certificate == issuer:
            raise InvalidInput(f"is not a certificate that the CA in {authority} has issued", source=str(path))
    keys = {fingerprint(each.public_key()) for each in named}
    named += (each for _, each in _copies_in(authority) if fingerprint(each.public_key()) in keys)
    return revoke_serials(authority, {each.serial_number for each in named})


def revoke_serials(authority: Path, numbers: Collection[int]) -> Path:
    issuer, key = _read_authority(authority)
    target, now = authority / REVOKED_FILE, datetime.now(UTC)
    revoked = dict.fromkeys(numbers, now)
    revoked |= {entry.serial_number: entry.revocation_date_utc for crl in read_lists(target) for entry in crl}
    entries = [x509.RevokedCertificateBuilder(number, when).build() for number, when in revoked.items()]
    draft = x509.CertificateRevocationListBuilder(
        issuer.subject, now, max(issuer.not_valid_after_utc, now), revoked_certificates=entries
    )
    save(target, draft.sign(key, hashes.SHA256()).public_bytes(serialization.Encoding.PEM), private=False)
    return target


def check_holder(holder: Caller) -> None:
    _check_name(holder.name, "--name")
    if holder.user:
        _check_name(holder.user, "--user")


def holder_of(certificate: x509.Certificate) -> Caller:
    """The holder of a certificate that `sign` made."""
    fields = {each.oid: str(each.value) for each in certificate.subject}
    role = Role(fields[NameOID.ORGANIZATION_NAME].removeprefix(ROLE_PREFIX))
    return Caller(role, fields[NameOID.COMMON_NAME], user=fields.get(NameOID.USER_ID, ""))


def hosts_of(certificate: x509.Certificate) -> list[str]:
    names = (each.value for each in certificate.extensions if isinstance(each.value, x509.SubjectAlternativeName))
    return [str(each.value) for some in names for each in some]


def is_enrolled(certificate: x509.Certificate) -> bool:
    return _ENROLLED in certificate.subject


def fingerprint(key: CertificatePublicKeyTypes) -> str:
    return x509.SubjectKeyIdentifier.from_public_key(key).digest.hex()


def copy_name(certificate: x509.Certificate) -> str:
    return f"{certificate.serial_number:x}.crt"


def pem_of(certificate: x509.Certificate) -> bytes:
    return certificate.public_bytes(serialization.Encoding.PEM)


def _read_authority(folder: Path) -> tuple[x509.Certificate, ec.EllipticCurvePrivateKey]:
    certificate, path = certificates_in(folder / CA_FILE)[0], folder / CA_KEY_FILE
    try:
        key = serialization.load_pem_private_key(path.read_bytes(), password=None)
    except OSError as error:
        raise InvalidInput((error.strerror or "").lower(), source=str(path)) from None
    except (ValueError, TypeError):
        key = None
    if not isinstance(key, ec.EllipticCurvePrivateKey) or key.public_key() != certificate.public_key():
        raise InvalidInput(f"is not the key of {CA_FILE}, as `orbit certs init` writes it", source=str(path))
    return certificate, key


def certificates_in(path: Path) -> list[x509.Certificate]:
    try:
        return x509.load_pem_x509_certificates(path.read_bytes())
    except OSError as error:
        raise InvalidInput((error.strerror or "").lower(), source=str(path)) from None
    except ValueError:
        raise InvalidInput("holds no certificate in PEM form", source=str(path)) from None


def _draft(
    subject: x509.Name, issuer: x509.Name, key: ec.EllipticCurvePublicKey, until: datetime
) -> x509.CertificateBuilder:
    builder = x509.CertificateBuilder(issuer, subject, key, x509.random_serial_number())
    builder = builder.not_valid_before(datetime.now(UTC) - _CLOCK_SLACK).not_valid_after(until)
    return builder.add_extension(x509.SubjectKeyIdentifier.from_public_key(key), critical=False)


def _key_usage(*, signs_certificates: bool) -> x509.KeyUsage:
    unused = (
        "content_commitment",
        "key_encipherment",
        "data_encipherment",
        "key_agreement",
        "encipher_only",
        "decipher_only",
    )
    return x509.KeyUsage(
        digital_signature=True,
        key_cert_sign=signs_certificates,
        crl_sign=signs_certificates,
        **dict.fromkeys(unused, False),
    )


def _subject(role: Role, name: str, user: str) -> x509.Name:
    member = {NameOID.USER_ID: user} if user else {}
    return _name({NameOID.ORGANIZATION_NAME: ROLE_PREFIX + role, NameOID.COMMON_NAME: name} | member)


def _name(fields: dict[x509.ObjectIdentifier, str]) -> x509.Name:
    return x509.Name([x509.NameAttribute(oid, value) for oid, value in fields.items()])


def _check_name(name: str, flag: str) -> None:
    check_name(name, flag)
    if len(name.encode()) > _LONGEST_NAME:
        raise InvalidInput(f"a certificate has room for a name of {_LONGEST_NAME} bytes", flag)


def _host(text: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(text.strip("[]")))
    except ValueError:
        if ":" in text or not is_host(text):
            raise InvalidInput(f"{quoted(text)} is not a host's name or IP address, with no port", "--host") from None
        return x509.DNSName(text)


def _pem_of(key: ec.EllipticCurvePrivateKey) -> bytes:
    return key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )


def make_folder(folder: Path) -> None:
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise OrbitError(f"cannot make {folder}: {(error.strerror or '').lower()}") from None

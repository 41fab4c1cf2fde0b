import os

from thinkwire.store.encryption import Cipher


def test_a_new_secret_is_synced_before_anything_is_encrypted_with_it(tmp_path, monkeypatch):
    synced, path = [], tmp_path / "secret"
    monkeypatch.setattr(os, "fsync", lambda descriptor: synced.append(os.fstat(descriptor)))
    Cipher(None, path).encrypt(b"entry", b"text")
    assert [one.st_ino for one in synced] == [path.stat().st_ino, tmp_path.stat().st_ino]
    assert synced[0].st_size == 64

"""A Secret's or a ConfigMap's volume, laid out and updated as the kubelet does it."""

import shutil


class Projected:
    def __init__(self, box, path, files):
        self.box, self.path, self.version, self.names = box, box.mkdir(path), 0, set()
        self.swap(files)

    def swap(self, files):
        self.version += 1
        directory = self.box.mkdir(self.path / f"..{self.version}")
        for name, text in files.items():
            self.box.write(directory / name, text)
        (self.path / "..data_tmp").symlink_to(directory.name)
        (self.path / "..data_tmp").rename(self.path / "..data")
        for name in set(files) - self.names:
            (self.path / name).symlink_to(f"..data/{name}")
        for name in self.names - set(files):
            (self.path / name).unlink()
        self.names = set(files)
        shutil.rmtree(self.path / f"..{self.version - 1}", ignore_errors=True)

read: [/etc/gitattributes]
settings:
  - format: git
    to: ~/.gitconfig
    verbatim: [user.*, author.*, committer.*, safe.*, pretty.*, format.pretty]
    keys: [
      alias.*, filter.*, lfs.*, url.*.insteadof, url.*.pushinsteadof, commit.*, tag.*, gpg.*, trailer.*, trailer.*.key,
      add.*, advice.*, am.*, apply.*, attr.*, blame.*, branch.*, checkout.*, clean.*, clone.*, color.*, column.*, delta.*,
      diff.*, extensions.*, feature.*, fetch.*, format.*, fsck.*, gc.*, grep.*, hook.*, i18n.*, index.*, init.*,
      interactive.*, log.*, mailmap.*, merge.*, notes.*, pack.*, pager.*, protocol.*, pull.*, push.*, rebase.*, receive.*,
      remote.*, repack.*, rerere.*, reset.*, revert.*, stash.*, status.*, submodule.*, transfer.*, versionsort.*, worktree.*,
      core.abbrev, core.autocrlf, core.bigfilethreshold, core.checkstat, core.commentchar, core.commentstring, core.compression,
      core.eol, core.filemode, core.ignorecase, core.longpaths, core.pager, core.precomposeunicode, core.quotepath,
      core.safecrlf, core.sharedrepository, core.sshcommand, core.symlinks, core.trustctime, core.untrackedcache,
      core.whitespace, ssh.variant, http.*followredirects, http.*lowspeed*, http.*postbuffer, http.*sslverify,
      http.*sslversion, http.*version]
    paths: [core.attributesfile, core.hookspath, commit.template, init.templatedir, mailmap.file, blame.ignorerevsfile,
            diff.orderfile, gpg.ssh.allowedsignersfile, gpg.ssh.revocationfile]
    certificates: [http.*sslcainfo, http.*sslcapath]
    ignore: [
      # Secrets.
      credential.*, core.askpass, http.*extraheader, http.*cookiefile, http.*savecookies, http.*sslcert*, http.*sslkey*,
      github.*, gitlab.*, hub.*, imap.*, sendemail.*, user.password, user.token,
      # For a person at a desktop, or for speed. The ignore file is copied, and aasm is the proxy.
      browser.*, core.editor, core.excludesfile, core.fscache, core.fsmonitor*, core.preloadindex, difftool.*, gui.*,
      gitk.*, help.*, instaweb.*, maintenance.*, man.*, mergetool.*, scalar.*, sequence.editor, trace2.*, web.*, http*.proxy,
      coderabbit.*, ghq.*, git-town.*, magit.*, tig.*]
  - format: environment
    keys: [GIT_LFS_SKIP_SMUDGE, GIT_SSL_NO_VERIFY, GIT_AUTHOR_DATE, GIT_COMMITTER_DATE, SOURCE_DATE_EPOCH]

//! The list of known places. Each constant holds paths, separated by white space. A space in one is written `%20`.
//!
//! A path starts with `/`, `~` or a variable. One that starts with a variable stands both for
//! where the variable points and for the usual place, if [`BASES`] gives one.

/// The variables that move a tool's folder, each with the usual place.
pub(super) const BASES: &[(&str, &str)] = &[
    ("XDG_CONFIG_HOME", "~/.config"),
    ("XDG_CACHE_HOME", "~/.cache"),
    ("XDG_DATA_HOME", "~/.local/share"),
    ("XDG_STATE_HOME", "~/.local/state"),
    ("ASDF_DATA_DIR", "~/.asdf"),
    ("BUN_INSTALL", "~/.bun"),
    ("BUNDLE_USER_HOME", "~/.bundle"),
    ("CARGO_HOME", "~/.cargo"),
    ("COMPOSER_HOME", "$XDG_CONFIG_HOME/composer"),
    ("DOCKER_CONFIG", "~/.docker"),
    ("GH_CONFIG_DIR", "$XDG_CONFIG_HOME/gh"),
    ("GNUPGHOME", "~/.gnupg"),
    ("GOPATH", "~/go"),
    ("GRADLE_USER_HOME", "~/.gradle"),
    ("HEX_HOME", "~/.hex"),
    ("HF_HOME", "$XDG_CACHE_HOME/huggingface"),
    ("MAVEN_USER_HOME", "~/.m2"),
    ("MISE_DATA_DIR", "$XDG_DATA_HOME/mise"),
    ("NVM_DIR", "~/.nvm"),
    ("PNPM_HOME", "$XDG_DATA_HOME/pnpm"),
    ("PUB_CACHE", "~/.pub-cache"),
    ("PYENV_ROOT", "~/.pyenv"),
    ("RUSTUP_HOME", "~/.rustup"),
    ("SDKMAN_DIR", "~/.sdkman"),
    ("UV_TOOL_DIR", "$XDG_DATA_HOME/uv/tools"),
    ("VOLTA_HOME", "~/.volta"),
    ("YARN_GLOBAL_FOLDER", "~/.yarn/berry"),
];

/// Where other people's files and other drives are. The home folder is closed in the same way.
pub(super) const OUTSIDE: &str = "/home /root /Users /mnt /media /run/media /Volumes /srv /data /workspaces /var/www
    /var/mail /var/spool /var/backups";

pub(super) const SYSTEM: &str = "/usr /bin /sbin /lib /lib32 /lib64 /libx32 /etc /opt /proc /sys /dev /nix /gnu /snap
    /home/linuxbrew /System /Library /Applications";

/// Folders of programs' own data. What is in them counts as a dot entry, unless another list has it.
pub(super) const DOT_FOLDERS: &str = "$XDG_CONFIG_HOME $XDG_DATA_HOME $XDG_STATE_HOME ~/.local ~/.var/app ~/snap
    ~/Library ~/Library/Application%20Support ~/Library/Preferences";

pub(super) const OTHER_CACHES: &str = "$XDG_CACHE_HOME ~/Library/Caches";

/// Compilers, interpreters, version managers, and settings that never hold a login.
pub(super) const TOOLCHAINS: &str = "
    ~/bin ~/.local/bin ~/.local/lib ~/.local/include ~/.local/libexec ~/.nix-profile ~/.linuxbrew
    $ASDF_DATA_DIR ~/.asdfrc $MISE_DATA_DIR $XDG_STATE_HOME/mise ~/.proto ~/.pixi

    $RUSTUP_HOME $CARGO_HOME $XDG_CONFIG_HOME/rustfmt $XDG_CONFIG_HOME/nextest

    $PYENV_ROOT $VIRTUAL_ENV $CONDA_PREFIX $MAMBA_ROOT_PREFIX $UV_PYTHON_INSTALL_DIR $UV_TOOL_DIR $PIPX_HOME
    $XDG_DATA_HOME/uv/python $XDG_DATA_HOME/pipx $XDG_DATA_HOME/pypoetry $XDG_DATA_HOME/virtualenv
    $XDG_DATA_HOME/virtualenvs $XDG_DATA_HOME/hatch $XDG_DATA_HOME/pdm $XDG_DATA_HOME/mamba $XDG_DATA_HOME/jupyter/kernels
    ~/.local/pipx ~/.virtualenvs ~/.rye ~/.conda/envs ~/.conda/pkgs ~/.conda/environments.txt ~/.mamba/pkgs
    ~/anaconda3 ~/miniconda3 ~/miniforge3 ~/mambaforge ~/micromamba ~/Library/Python
    $XDG_CONFIG_HOME/ruff $XDG_CONFIG_HOME/black $XDG_CONFIG_HOME/mypy $XDG_CONFIG_HOME/matplotlib
    $XDG_CONFIG_HOME/virtualenv $XDG_CONFIG_HOME/uv/.python-version ~/.mypy.ini ~/.pylintrc ~/.pydistutils.cfg ~/.pdbrc

    $NVM_DIR $VOLTA_HOME $BUN_INSTALL $PNPM_HOME $FNM_DIR $XDG_DATA_HOME/fnm $XDG_STATE_HOME/fnm_multishells ~/.fnm
    ~/.nodenv ~/.deno/bin ~/.npm-global ~/.npm-init.js ~/.node_modules ~/.yarn/bin $XDG_CONFIG_HOME/yarn/global
    $XDG_CONFIG_HOME/husky ~/Library/pnpm

    $GOROOT $GOPATH/bin ~/sdk ~/.goenv ~/.gvm

    $JAVA_HOME $SDKMAN_DIR ~/.jdks ~/.jenv $GRADLE_USER_HOME/jdks $GRADLE_USER_HOME/init.d $MAVEN_USER_HOME/toolchains.xml
    $XDG_DATA_HOME/coursier $ANDROID_HOME ~/Android/Sdk ~/Library/Android/sdk ~/Library/Java

    ~/.rbenv ~/.rvm ~/.rubies ~/.gem $XDG_DATA_HOME/gem ~/.ghcup ~/.cabal/bin ~/.cabal/store ~/.stack ~/.opam ~/.elan
    ~/.juliaup ~/.dotnet ~/.mix ~/.swiftly ~/.swiftpm ~/.zvm ~/perl5 ~/.luarocks/bin ~/.luarocks/lib ~/.luarocks/share
    ~/.cmake ~/Library/Developer

    $XDG_CONFIG_HOME/git/ignore $XDG_CONFIG_HOME/git/attributes ~/.gitignore_global
    ~/.inputrc ~/.terminfo ~/.fonts ~/.fonts.conf ~/.fontconfig $XDG_DATA_HOME/fonts $XDG_DATA_HOME/mime
    $XDG_CONFIG_HOME/fontconfig $XDG_CONFIG_HOME/user-dirs.dirs $XDG_CONFIG_HOME/ccache $XDG_CONFIG_HOME/gdb
    $XDG_CONFIG_HOME/fd $XDG_CONFIG_HOME/bat $RIPGREP_CONFIG_PATH ~/.ripgreprc ~/.gdbinit ~/.lldbinit ~/.sqliterc
    ~/.psqlrc ~/.jq ~/.shellcheckrc ~/.CFUserTextEncoding ~/Library/Fonts
    $SSL_CERT_FILE $NODE_EXTRA_CA_CERTS $REQUESTS_CA_BUNDLE $CURL_CA_BUNDLE";

/// Tools look for these in every folder above the project, and many give up if one cannot be read.
pub(super) const SETTINGS_ABOVE: &str = ".editorconfig .gitignore .ignore .rgignore .tool-versions .clang-format
    .clang-tidy Cargo.toml rust-toolchain rust-toolchain.toml rustfmt.toml .rustfmt.toml clippy.toml .python-version
    pyproject.toml setup.cfg tox.ini pytest.ini ruff.toml .ruff.toml .nvmrc .node-version package.json node_modules
    tsconfig.json pnpm-workspace.yaml .browserslistrc .prettierrc .prettierrc.json go.work go.mod .ruby-version
    .java-version .sdkmanrc";

/// Caches that commands may fill, each after the program that needs it to exist (`-` for none). Environments
/// that belong to other projects, and code that shells load, are left out on purpose.
pub(super) const DOWNLOAD_CACHES: &[(&str, &str)] = &[
    ("bun", "$BUN_INSTALL/install/cache"),
    ("bundle", "$BUNDLE_USER_HOME/cache"),
    ("cargo", "$CARGO_HOME/registry $CARGO_HOME/git"),
    // Without its lock files, cargo would race with a cargo outside the fence.
    ("-", "$CARGO_HOME/.package-cache $CARGO_HOME/.package-cache-mutate $CARGO_TARGET_DIR"),
    ("-", "$CARGO_HOME/.global-cache $CARGO_HOME/.global-cache-journal"),
    ("ccache", "$CCACHE_DIR $XDG_CACHE_HOME/ccache"),
    ("composer", "$COMPOSER_CACHE_DIR $XDG_CACHE_HOME/composer"),
    ("dart", "$PUB_CACHE/hosted $PUB_CACHE/hosted-hashes $PUB_CACHE/git $PUB_CACHE/_temp"),
    ("deno", "$DENO_DIR $XDG_CACHE_HOME/deno"),
    ("dotnet", "$NUGET_PACKAGES ~/.nuget/packages"),
    ("go", "$GOPATH/pkg $GOMODCACHE $GOCACHE $XDG_CACHE_HOME/go-build $XDG_CONFIG_HOME/go/telemetry"),
    ("java", "$GRADLE_USER_HOME/caches $GRADLE_USER_HOME/daemon $GRADLE_USER_HOME/native $GRADLE_USER_HOME/wrapper"),
    ("java", "$GRADLE_USER_HOME/notifications $GRADLE_USER_HOME/workers $GRADLE_USER_HOME/.tmp"),
    ("java", "$MAVEN_USER_HOME/repository $MAVEN_USER_HOME/wrapper"),
    ("mise", "$XDG_CACHE_HOME/mise $XDG_STATE_HOME/mise/tracked-configs"),
    ("mix", "$HEX_HOME/packages"),
    ("npm", "$npm_config_cache ~/.npm"),
    ("pip", "$PIP_CACHE_DIR $XDG_CACHE_HOME/pip"),
    ("pnpm", "$PNPM_HOME/store $XDG_CACHE_HOME/pnpm $XDG_STATE_HOME/pnpm"),
    ("poetry", "$XDG_CACHE_HOME/pypoetry/cache $XDG_CACHE_HOME/pypoetry/artifacts"),
    ("uv", "$UV_CACHE_DIR $XDG_CACHE_HOME/uv"),
    ("-", "$UV_TOOL_DIR/.lock $UV_TOOL_DIR/.gitignore"),
    ("yarn", "$YARN_GLOBAL_FOLDER $XDG_CACHE_HOME/yarn"),
    (
        "-",
        "$XDG_CACHE_HOME/black $XDG_CACHE_HOME/bazel $XDG_CACHE_HOME/clangd $XDG_CACHE_HOME/coursier
        $XDG_CACHE_HOME/Cypress $XDG_CACHE_HOME/fontconfig $XDG_CACHE_HOME/golangci-lint $XDG_CACHE_HOME/gopls
        $XDG_CACHE_HOME/JNA $XDG_CACHE_HOME/matplotlib $XDG_CACHE_HOME/mesa_shader_cache
        $XDG_CACHE_HOME/mesa_shader_cache_db $XDG_CACHE_HOME/ms-playwright $XDG_CACHE_HOME/node
        $XDG_CACHE_HOME/node-gyp $XDG_CACHE_HOME/pdm $XDG_CACHE_HOME/prisma $XDG_CACHE_HOME/puppeteer
        $XDG_CACHE_HOME/pylint $XDG_CACHE_HOME/sccache $XDG_CACHE_HOME/staticcheck $XDG_CACHE_HOME/torch
        $XDG_CACHE_HOME/typescript $XDG_CACHE_HOME/virtualenv $XDG_CACHE_HOME/zig $HF_HOME/hub $HF_HOME/xet
        ~/.ivy2/cache ~/.cabal/packages",
    ),
    (
        "-",
        "~/Library/Caches/go-build ~/Library/Caches/pip ~/Library/Caches/pnpm ~/Library/Caches/Yarn
        ~/Library/Caches/deno ~/Library/Caches/node-gyp ~/Library/Caches/ms-playwright ~/Library/Caches/typescript
        ~/Library/Caches/org.swift.swiftpm ~/Library/Caches/CocoaPods ~/Library/Caches/com.apple.dt.Xcode
        ~/Library/Caches/pypoetry/cache ~/Library/Caches/pypoetry/artifacts ~/Library/pnpm/store
        ~/Library/Developer/Xcode/DerivedData ~/Library/Application%20Support/go/telemetry",
    ),
];

/// Browsers, mail, chat, key rings and other agents. No command has a use for their logins.
pub(super) const PRIVATE: &str = "
    ~/.mozilla ~/.thunderbird ~/snap/firefox ~/snap/chromium ~/snap/thunderbird ~/.var/app/org.mozilla.firefox
    $XDG_CONFIG_HOME/mozilla $XDG_CONFIG_HOME/chromium $XDG_CONFIG_HOME/google-chrome $XDG_CONFIG_HOME/BraveSoftware
    $XDG_CONFIG_HOME/microsoft-edge $XDG_CONFIG_HOME/vivaldi $XDG_CONFIG_HOME/Slack $XDG_CONFIG_HOME/Signal
    $XDG_CACHE_HOME/mozilla $XDG_CACHE_HOME/thunderbird $XDG_CACHE_HOME/chromium $XDG_CACHE_HOME/google-chrome
    $XDG_CACHE_HOME/BraveSoftware $XDG_CACHE_HOME/microsoft-edge $XDG_CACHE_HOME/vivaldi $XDG_CACHE_HOME/evolution
    $XDG_DATA_HOME/keyrings $XDG_DATA_HOME/kwalletd
    ~/.claude/.credentials.json ~/.claude.json ~/.codex/auth.json ~/.gemini/oauth_creds.json
    $XDG_CONFIG_HOME/github-copilot $XDG_CACHE_HOME/claude-cli-nodejs
    ~/Library/Application%20Support/Google/Chrome ~/Library/Application%20Support/Chromium
    ~/Library/Application%20Support/Firefox ~/Library/Application%20Support/BraveSoftware
    ~/Library/Application%20Support/Microsoft%20Edge ~/Library/Application%20Support/Arc
    ~/Library/Application%20Support/Slack ~/Library/Caches/Google ~/Library/Caches/Firefox
    ~/Library/Caches/com.apple.Safari ~/Library/Safari ~/Library/Cookies ~/Library/Mail ~/Library/Messages";

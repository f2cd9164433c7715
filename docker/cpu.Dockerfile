# docker build -f docker/cpu.Dockerfile -t fem-ml:cpu .
FROM mambaorg/micromamba:2
USER $MAMBA_USER
COPY --chown=$MAMBA_USER:$MAMBA_USER . /tmp/fem-ml
WORKDIR /tmp/fem-ml
RUN docker/install.sh "$MAMBA_ROOT_PREFIX" pytorch-cpu && micromamba clean --all --yes
WORKDIR /home/$MAMBA_USER
CMD ["fem-ml", "--help"]

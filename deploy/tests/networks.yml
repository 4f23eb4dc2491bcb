# Joins a host's party to the drill's other networks, in place of the routes between real hosts.
services:
  party:
    networks:
      default: {}
      link:
        aliases: ["${TWINSIGN_PARTY}"]
      front:
        aliases: ["${TWINSIGN_PARTY}"]

networks:
  link:
    external: true
    name: twinsign-drill-link
  front:
    external: true
    name: twinsign-drill-front-${TWINSIGN_PARTY}

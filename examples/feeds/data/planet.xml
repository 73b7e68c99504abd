<rss version="2.0">
  <channel>
    <title>Planet Sailing</title>
    <item><title>Tying a bowline</title><link>https://example.org/bowline?utm_source=planet</link></item>
    <item><title>Reading tide tables</title><link>https://example.net/post?id=7</link></item>
  </channel>
</rss>

<rss version="2.0">
  <channel>
    <title>Knots</title>
    <item><title>Tying a bowline</title><link>https://example.org/bowline</link></item>
    <item><title>Splicing rope</title><link>https://example.org/splice</link></item>
  </channel>
</rss>
